# The local provider in a pod, for trying Machines out. Its instances are processes that end with the pod.
# docs/guides/machines.md makes the Secret and fills in the Provider's caBundle.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: local-provider
  namespace: holdfast-system
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: local-provider}
  template:
    metadata:
      labels: {app.kubernetes.io/name: local-provider}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: provider
          image: holdfast:dev
          command: [/holdfast-provider-local]
          args:
            - --listen=:8443
            - --dir=/state/instances
            - --token-file=/secret/token
            - --tls-cert-file=/secret/tls.crt
            - --tls-key-file=/secret/tls.key
          env:
            - {name: PATH, value: /} # where the image has holdfast-agent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: secret, mountPath: /secret}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: secret, secret: {secretName: local-provider}}
---
apiVersion: v1
kind: Service
metadata:
  name: local-provider
  namespace: holdfast-system
spec:
  selector: {app.kubernetes.io/name: local-provider}
  ports:
    - {name: https, port: 8443}
---
apiVersion: holdfast.dev/v1alpha1
kind: Provider
metadata:
  name: local
spec:
  url: https://local-provider.holdfast-system.svc:8443
  tokenSecretRef: {name: local-provider, key: token}
  allowedNamespaces: [default]
