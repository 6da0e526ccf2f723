# Pods with the tracker as a sidecar, which are not drained while someone works in them. The value
# "true" guards only evictions. With "all", as in devbox.yaml, rollouts and scale-downs wait too.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolbox
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: toolbox
  template:
    metadata:
      labels:
        app.kubernetes.io/name: toolbox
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
