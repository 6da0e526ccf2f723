# A pod in which a detached command can hold it, with no terminal. The init container copies the
# tracker's binary in, so any image will do. It needs config/node-tracker, or a sidecar as in pod.yaml.
# Try: kubectl exec batch -- sh -c 'setsid /tools/holdfast-tracker hold -- sleep 300 >/dev/null 2>&1 &'
apiVersion: v1
kind: Pod
metadata:
  name: batch
  labels:
    app.kubernetes.io/name: batch
    holdfast.dev/protect: "true"
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  initContainers:
    - name: install-holdfast
      image: holdfast:dev
      imagePullPolicy: IfNotPresent
      command: [/holdfast-tracker, install, /tools]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: tools
          mountPath: /tools
  containers:
    - name: shell
      image: busybox:1.37
      command: [sleep, infinity]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: tools
          mountPath: /tools
          readOnly: true
  volumes:
    - name: tools
      emptyDir: {}
