# With config/node-tracker installed, the label is the whole set-up.
# Try: kubectl exec -it plain -- sh
apiVersion: v1
kind: Pod
metadata:
  name: plain
  labels:
    app.kubernetes.io/name: plain
    holdfast.dev/protect: "true"
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: shell
      image: busybox:1.37
      command: [sleep, infinity]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
