# A custom resource whose controller keeps its state in .status, and the operator's access to it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: networks.example.com
spec:
  group: example.com
  names: {kind: Network, plural: networks}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                cidr: {type: string}
            status:
              type: object
              properties:
                state: {type: object, x-kubernetes-preserve-unknown-fields: true}
                resources:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-networks
  labels:
    holdfast.dev/aggregate-to-operator: "true"
rules:
  - apiGroups: [example.com]
    resources: [networks]
    verbs: [get, list, watch]
  # What Networks refer to. This reaches every Secret; docs/reference/mirrors.md says how to narrow it.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
