---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: providers.holdfast.dev
spec:
  group: holdfast.dev
  names:
    categories:
    - holdfast
    kind: Provider
    listKind: ProviderList
    plural: providers
    singular: provider
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .status.machines
      name: Machines
      type: integer
    - jsonPath: .status.instances
      name: Instances
      type: integer
    - jsonPath: .status.orphans
      name: Orphans
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Required")].status
      name: Required
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Provider is a service that launches and deletes instances.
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
            description: ProviderSpec says how to reach a provider, and who may use
              it.
            properties:
              allowedNamespaces:
                description: AllowedNamespaces is where Machines may use this Provider.
                  Empty means nowhere, and "*" everywhere.
                items:
                  maxLength: 63
                  pattern: ^([*]|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                  type: string
                maxItems: 1024
                type: array
                x-kubernetes-list-type: set
              caBundle:
                description: CABundle is PEM, as it is or in base64. Empty means the
                  system's authorities.
                maxLength: 262144
                type: string
              maxOrphans:
                anyOf:
                - type: integer
                - type: string
                default: 40%
                description: |-
                  MaxOrphans is a count, or a share of the instances that is rounded up. With more instances than
                  this that have no Machine, none is collected.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count such as 3, or a share from 0% to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 1000000000 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              tokenSecretRef:
                description: TokenSecretRef is the bearer token, in the operator's
                  namespace.
                properties:
                  key:
                    maxLength: 253
                    minLength: 1
                    type: string
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - key
                - name
                type: object
              url:
                description: URL must be https, unless its host is a loopback address.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be an https URL, or http on a loopback address
                  rule: self.matches('^(https://[^/?#@]+|http://(localhost|[[]::1[]]|127([.][0-9]{1,3}){3})(:[0-9]+)?)(/[^?#]*)?$')
            required:
            - tokenSecretRef
            - url
            type: object
          status:
            description: ProviderStatus is as of the latest listing.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              instances:
                description: Instances counts this cluster's instances that are not
                  terminated, and Orphans those with no Machine.
                format: int32
                type: integer
              machines:
                format: int32
                type: integer
              observedGeneration:
                format: int64
                type: integer
              orphans:
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
