# A custom resource whose agent writes the time to .status.lastSynced, and the operator's access to it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tunnels.example.com
spec:
  group: example.com
  names: {kind: Tunnel, plural: tunnels}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              properties:
                lastSynced: {type: string, format: date-time}
                conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-tunnels
  labels:
    holdfast.dev/aggregate-to-operator: "true"
rules:
  - apiGroups: [example.com]
    resources: [tunnels]
    verbs: [get, list, watch, patch, delete]
