# Pods that are neither drained nor updated while someone works in them.
# Try: kubectl exec -it workbench-0 -c shell -- sh
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: workbench
  labels:
    holdfast.dev/protect: "true"
spec:
  replicas: 2
  serviceName: workbench
  updateStrategy:
    type: OnDelete # holdfast rolls the pods; a RollingUpdate needs holdfast.dev/protect: "all"
  selector:
    matchLabels:
      app.kubernetes.io/name: workbench
  template:
    metadata:
      labels:
        app.kubernetes.io/name: workbench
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
