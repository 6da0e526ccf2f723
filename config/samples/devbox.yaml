# A plain Deployment whose pods are not drained, rolled, scaled down or deleted while someone works in
# them. With config/node-tracker installed, the one label is the whole set-up.
# Try: kubectl exec -it deploy/devbox -- sh, and in another terminal kubectl rollout restart deploy/devbox
apiVersion: apps/v1
kind: Deployment
metadata:
  name: devbox
  labels:
    holdfast.dev/protect: "all"
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: devbox
  template:
    metadata:
      labels:
        app.kubernetes.io/name: devbox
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
          # A container's first process ignores SIGTERM unless it has a handler.
          command: [sh, -c, "trap 'exit 0' TERM; sleep infinity & wait"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
