# Bind this to the account of whatever scrapes the operator.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-metrics-reader
rules:
  - nonResourceURLs: [/metrics, /debug/watchers]
    verbs: [get]
