# There is no PodDisruptionBudget for the operator: holds outlive it, and a budget would stop the
# drain of a cluster's only node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: holdfast
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  template:
    metadata:
      labels:
        app.kubernetes.io/name: holdfast
    spec:
      serviceAccountName: holdfast
      # Longer than preStop plus the 30 s that the operator allows itself to stop.
      terminationGracePeriodSeconds: 40
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          # Preferred, so that both replicas and a surge pod fit on one node.
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: holdfast
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: holdfast
          image: holdfast:dev
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/holdfast/config.yaml
            - --metrics-bind-address=:8443
            - --metrics-secure
            - --health-probe-bind-address=:8081
            - --webhook-bind-address=:9443
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: metrics
              containerPort: 8443
            - name: health
              containerPort: 8081
            - name: webhook
              containerPort: 9443
          lifecycle:
            # Keeps the webhooks answering until the Service has stopped sending requests here.
            preStop:
              sleep:
                seconds: 5
          startupProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 5
          # For 20,000 opted-in pods under node trackers. docs/reference/performance.md has other sizes.
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # A folder, because the kubelet never updates a file mounted with subPath.
            - name: config
              mountPath: /etc/holdfast
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: holdfast-config
