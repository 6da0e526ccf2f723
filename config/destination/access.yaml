apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast-mirror
automountServiceAccountToken: false
---
# This reaches every Secret in the namespace, so keep nothing else there.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-mirror
rules:
  - apiGroups: [holdfast.dev]
    resources: [statesnapshots]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-mirror
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-mirror
subjects:
  - kind: ServiceAccount
    name: holdfast-mirror
