# Kubernetes fills this role with the rules of every ClusterRole that has the label below. That is how
# an admin gives the operator a kind that a policy names. It starts empty.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-kinds
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        holdfast.dev/aggregate-to-operator: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-kinds
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-kinds
subjects:
  - kind: ServiceAccount
    name: holdfast
    namespace: holdfast-system
