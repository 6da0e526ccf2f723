# Some clusters admit a critical priority outside kube-system only where a quota covers it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: holdfast-tracker
  namespace: holdfast-system
  labels:
    app.kubernetes.io/name: holdfast-tracker
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical]
