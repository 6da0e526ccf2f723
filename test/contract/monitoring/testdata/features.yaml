apiVersion: apps/v1
kind: StatefulSet
metadata: {name: dev, namespace: $NAMESPACE, labels: {holdfast.dev/protect: "true"}}
spec:
  replicas: 2
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: dev}}
  template:
    metadata: {labels: {app: dev}}
    spec:
      shareProcessNamespace: true
      containers:
        - {name: shell, image: none}
        - {name: holdfast-tracker, image: "holdfast:dev", command: [/holdfast-tracker]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sources, labels: {holdfast.dev/aggregate-to-operator: "true"}}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, patch]}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: source, namespace: $NAMESPACE}
data: {a: b}
---
apiVersion: v1
kind: Secret
metadata: {name: cloud, namespace: holdfast-system}
stringData: {token: "$TOKEN"}
---
apiVersion: holdfast.dev/v1alpha1
kind: Provider
metadata: {name: cloud}
spec: {url: "$URL", tokenSecretRef: {name: cloud, key: token}, allowedNamespaces: [$NAMESPACE]}
---
apiVersion: holdfast.dev/v1alpha1
kind: MachineSet
metadata: {name: pool, namespace: $NAMESPACE}
spec: {replicas: 1, template: {spec: {providerRef: {name: cloud}}}}
---
apiVersion: holdfast.dev/v1alpha1
kind: HeartbeatPolicy
metadata: {name: sources}
spec:
  target: {apiVersion: v1, kind: ConfigMap, namespaces: [$NAMESPACE]}
  heartbeat: {field: .data.at}
  staleAfter: 3m
---
apiVersion: holdfast.dev/v1alpha1
kind: StateMirror
metadata: {name: sources}
spec:
  sources: [{apiVersion: v1, kind: ConfigMap, namespaces: [$NAMESPACE], fields: [.data]}]
  destination: {namespace: $NAMESPACE}
---
apiVersion: holdfast.dev/v1alpha1
kind: Signal
metadata: {name: always}
spec:
  schedule: {cron: "* * * * *", duration: 1h}
  target: {apiVersion: v1, kind: Node}
  effect: {labels: {example.com/signalled: "true"}}
