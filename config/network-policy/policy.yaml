apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: holdfast
  namespace: holdfast-system
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: webhook
      from:
        # Kubernetes refuses this placeholder. A wrong address would turn the webhooks off with no error.
        - ipBlock:
            cidr: API_SERVER_CIDR
    # Metrics and wakes ask for a token, and health tells nothing.
    - ports:
        - port: metrics
        - port: health
        - port: wake
