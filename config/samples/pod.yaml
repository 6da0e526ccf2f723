# A pod with no owner that is not drained while someone works in it.
# Try: kubectl exec -it scratchpad -c shell -- sh
apiVersion: v1
kind: Pod
metadata:
  name: scratchpad
  labels:
    app.kubernetes.io/name: scratchpad
    holdfast.dev/protect: "true"
spec:
  shareProcessNamespace: true # lets the tracker see the other containers' processes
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
    - name: holdfast-tracker
      image: holdfast:dev
      imagePullPolicy: IfNotPresent
      command: [/holdfast-tracker]
      ports:
        - name: tracker
          containerPort: 8080
      # Only a startup probe: a failed readiness probe, or a restart by a liveness probe,
      # would take the whole pod out of its Services for the sake of a sidecar.
      startupProbe:
        httpGet:
          path: /readyz
          port: tracker
        periodSeconds: 1
        failureThreshold: 60
      resources:
        requests:
          cpu: 5m
          memory: 16Mi
        limits:
          memory: 64Mi
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
