# An account that can read metrics and nothing else, so that Prometheus need not send its own token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast-scraper
  namespace: holdfast-system
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: holdfast-scraper
  namespace: holdfast-system
  annotations:
    kubernetes.io/service-account.name: holdfast-scraper
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-scraper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-metrics-reader
subjects:
  - kind: ServiceAccount
    name: holdfast-scraper
    namespace: holdfast-system
