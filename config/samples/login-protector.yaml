# A StatefulSet with login-protector's label and sidecar name. holdfast reads both, and the
# sidecar may run either project's tracker.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: bastion
  labels:
    login-protector.cybozu.io/protect: "true"
spec:
  replicas: 2
  serviceName: bastion
  updateStrategy:
    type: OnDelete # holdfast rolls the pods; a RollingUpdate needs holdfast.dev/protect: "all"
  selector:
    matchLabels:
      app.kubernetes.io/name: bastion
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bastion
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
        - name: local-session-tracker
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
