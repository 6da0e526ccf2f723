# Marks a Node whose kubelet has stopped renewing its Lease. It deletes nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-nodes
  labels:
    holdfast.dev/aggregate-to-operator: "true"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
---
apiVersion: holdfast.dev/v1alpha1
kind: HeartbeatPolicy
metadata:
  name: nodes
spec:
  target: {apiVersion: v1, kind: Node}
  heartbeat:
    lease: {namespace: kube-node-lease}
  staleAfter: 5m
  action: Report
