# A Jupyter server that is not drained, rolled or deleted while a cell runs, or until it has been unused
# for the idle timeout. It takes its token from the Secret "jupyter", or else makes one and logs it.
# Try: kubectl logs deploy/jupyter, and kubectl port-forward deploy/jupyter 8888
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jupyter
  labels:
    holdfast.dev/protect: "all"
  annotations:
    holdfast.dev/busy-probe: jupyter
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: jupyter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jupyter
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 100
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: jupyter
          image: quay.io/jupyter/base-notebook:2025-03-14
          args: [jupyter, server, --ip=0.0.0.0, --config=/etc/holdfast/jupyter_server_config.py]
          env:
            - name: JUPYTER_TOKEN
              valueFrom:
                secretKeyRef: {name: jupyter, key: token, optional: true}
          ports:
            - name: http
              containerPort: 8888
          startupProbe:
            tcpSocket:
              port: http
            periodSeconds: 1
            failureThreshold: 120
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/holdfast
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: jupyter
---
# Whoever can read the Deployment or its pods can read an annotation, and Jupyter's token lets them run
# code. So holdfast gets no token. Instead, anyone who can reach the port may make the probe's three
# requests, which show the names, IDs and last activity of kernels and terminals.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jupyter
data:
  jupyter_server_config.py: |
    from jupyter_server.auth import PasswordIdentityProvider, User

    class AllowBusyProbe(PasswordIdentityProvider):
        # Do not move this to get_user_token, whose callers get a login cookie that opens everything.
        def get_user(self, handler):
            probes = [f"{handler.base_url}api/{name}?no_track_activity=1" for name in ("kernels", "terminals", "status")]
            if handler.request.method == "GET" and handler.request.uri in probes:
                return User("holdfast")
            return super().get_user(handler)

    c.ServerApp.identity_provider_class = AllowBusyProbe
