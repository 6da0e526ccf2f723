---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: statesnapshots.holdfast.dev
spec:
  group: holdfast.dev
  names:
    categories:
    - holdfast
    kind: StateSnapshot
    listKind: StateSnapshotList
    plural: statesnapshots
    singular: statesnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.holdfast\.dev/role
      name: Role
      type: string
    - jsonPath: .spec.source.kind
      name: Kind
      type: string
    - jsonPath: .spec.source.namespace
      name: Source Namespace
      type: string
    - jsonPath: .spec.source.name
      name: Source
      type: string
    - jsonPath: .spec.size
      name: Bytes
      type: integer
    - jsonPath: .spec.takenAt
      name: Taken
      type: date
    - jsonPath: .spec.source.cluster
      name: Cluster
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          StateSnapshot is the stored state of one object, or one part of a large one. It is plain data: no
          controller runs for it at the destination, so it has no status.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: StateSnapshotSpec is described in docs/reference/mirrors.md.
              A part has only FormatVersion and Data.
            properties:
              checksum:
                description: Checksum and Size are those of the document before compression.
                type: string
              data:
                description: Data is the document in gzip, unless that is split into
                  Parts, which are named in order.
                format: byte
                type: string
              formatVersion:
                format: int32
                minimum: 1
                type: integer
              onlyReferences:
                description: OnlyReferences is set if every chosen field was empty.
                type: boolean
              parts:
                items:
                  type: string
                maxItems: 256
                type: array
              size:
                format: int64
                type: integer
              source:
                description: SnapshotSource is the object that a snapshot was taken
                  of.
                properties:
                  apiVersion:
                    type: string
                  cluster:
                    description: Cluster is the UID of its cluster's kube-system namespace.
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    type: string
                required:
                - apiVersion
                - cluster
                - kind
                - name
                - uid
                type: object
              takenAt:
                description: |-
                  Timestamp is an RFC 3339 time. It is a string because the API server accepts times that metav1.Time
                  cannot decode, and one of those from one agent would make the list of all Machines unreadable.
                format: date-time
                maxLength: 64
                type: string
            required:
            - formatVersion
            type: object
            x-kubernetes-validations:
            - message: a snapshot has data or parts, not both
              rule: '!(has(self.data) && has(self.parts))'
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
