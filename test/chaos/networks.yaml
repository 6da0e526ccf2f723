# The kind that the mirror copies, and the operator's access to it and to the Secrets that it names.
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
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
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
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
