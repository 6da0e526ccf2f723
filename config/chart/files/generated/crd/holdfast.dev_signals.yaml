---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: signals.holdfast.dev
spec:
  group: holdfast.dev
  names:
    categories:
    - holdfast
    kind: Signal
    listKind: SignalList
    plural: signals
    singular: signal
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.target.kind
      name: Kind
      type: string
    - jsonPath: .status.matched
      name: Matched
      type: integer
    - jsonPath: .status.selected
      name: Selected
      type: integer
    - jsonPath: .status.affected
      name: Affected
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Known")].status
      name: Known
      type: string
    - jsonPath: .status.conditions[?(@.type=="BreakerOpen")].status
      name: Breaker Open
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
        description: Signal has an effect on the objects that something outside the
          cluster selects. It never deletes.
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
            description: SignalSpec says what to ask, which objects the answer selects,
              and what happens to them.
            properties:
              effect:
                description: Effect is in force while an object is selected, and is
                  undone afterwards.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    maxProperties: 16
                    type: object
                  condition:
                    description: Condition is added to .status.conditions with the
                      status True.
                    properties:
                      type:
                        maxLength: 316
                        minLength: 1
                        type: string
                    required:
                    - type
                    type: object
                  hold:
                    description: Hold holds a pod that has opted in, or those of a
                      Node.
                    type: boolean
                  labels:
                    additionalProperties:
                      type: string
                    maxProperties: 16
                    type: object
                  taint:
                    description: EffectTaint is a Node's taint that evicts nothing.
                    properties:
                      effect:
                        description: Effect is NoSchedule or PreferNoSchedule.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: 'use NoSchedule or PreferNoSchedule: NoExecute
                            evicts pods, and a Signal never removes anything'
                          rule: self in ['NoSchedule', 'PreferNoSchedule']
                      key:
                        maxLength: 316
                        minLength: 1
                        type: string
                      value:
                        maxLength: 63
                        type: string
                    required:
                    - effect
                    - key
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set at least one of labels, annotations, condition, taint
                    and hold
                  rule: has(self.labels) || has(self.annotations) || has(self.condition)
                    || has(self.taint) || has(self.hold) && self.hold
              for:
                default: 0s
                description: For is how long every poll must select an object before
                  the effect applies.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with units, such as 90s, 1h30m or 2d
                  rule: self.matches('^([0-9]{1,3}d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,4}$')
                    && self.size() > 0
              http:
                description: HTTPSource is a GET that is repeated.
                properties:
                  caBundle:
                    description: CABundle is PEM, as it is or in base64. Empty means
                      the system's authorities.
                    maxLength: 262144
                    type: string
                  headersSecretRef:
                    description: HeadersSecretRef is a Secret in the operator's namespace.
                      Each of its keys is sent as a header.
                    properties:
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  interval:
                    description: Interval is the time between polls. The default is
                      the setting watchers.signal.interval.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with units, such as 90s, 1h30m or
                        2d
                      rule: self.matches('^([0-9]{1,3}d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,4}$')
                        && self.size() > 0
                  tokenSecretRef:
                    description: TokenSecretRef is a bearer token, in the operator's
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
                    maxLength: 4096
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http or https URL on one line, with no user
                        or password
                      rule: self.matches('^https?://[^/?#@]+([/?].*)?$')
                required:
                - url
                type: object
              maxAffected:
                anyOf:
                - type: integer
                - type: string
                default: 40%
                description: |-
                  MaxAffected is a count, or a share of the target that is rounded up. While a list selects more
                  than this, nothing new is affected.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count such as 3, or a share from 0% to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 1000000000 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              schedule:
                description: ScheduleSource is a window of time that recurs.
                properties:
                  cron:
                    description: Cron has the five fields of a CronJob's schedule,
                      and says when a window opens.
                    maxLength: 256
                    minLength: 1
                    type: string
                  duration:
                    description: Duration is the time that elapses until a window
                      closes.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with units, such as 90s, 1h30m or
                        2d
                      rule: self.matches('^([0-9]{1,3}d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,4}$')
                        && self.size() > 0
                  timeZone:
                    description: TimeZone is a name such as Europe/Berlin. The default
                      is UTC.
                    maxLength: 64
                    type: string
                required:
                - cron
                - duration
                type: object
              select:
                description: |-
                  Select is CEL over body, status and now. It gives a bool for all targets, or a list of NAME or NAMESPACE/NAME.
                  With a schedule it applies while a window is open, and the default is true.
                maxLength: 4096
                minLength: 1
                type: string
              target:
                description: Target chooses objects of one kind.
                properties:
                  apiVersion:
                    description: APIVersion is a group and version, such as example.com/v1
                      or v1.
                    maxLength: 320
                    minLength: 1
                    type: string
                  kind:
                    maxLength: 63
                    minLength: 1
                    type: string
                  namespaces:
                    description: Namespaces limits a namespaced kind. Empty means
                      all.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                  selector:
                    description: Selector is a label selector. Empty matches every
                      object.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - apiVersion
                - kind
                type: object
              unknownTimeout:
                default: 10m
                description: UnknownTimeout is how long polls may fail before Ready
                  turns False. Effects stay even then.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with units, such as 90s, 1h30m or 2d
                  rule: self.matches('^([0-9]{1,3}d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,4}$')
                    && self.size() > 0
              wake:
                description: Wake lets a POST to /signals/NAME start a poll, if the
                  install serves that.
                properties:
                  tokenSecretRef:
                    description: TokenSecretRef is the bearer token that a sender
                      must have, in the operator's namespace.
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
                required:
                - tokenSecretRef
                type: object
            required:
            - effect
            - target
            type: object
            x-kubernetes-validations:
            - message: set exactly one of http and schedule
              rule: has(self.http) != has(self.schedule)
            - message: http needs select
              rule: '!has(self.http) || has(self.select)'
            - message: effect.taint needs a target of kind Node
              rule: '!has(self.effect.taint) || self.target.apiVersion == ''v1'' &&
                self.target.kind == ''Node'''
            - message: effect.hold needs a target of kind Pod or Node
              rule: '!has(self.effect.hold) || !self.effect.hold || self.target.apiVersion
                == ''v1'' && self.target.kind in [''Pod'', ''Node'']'
          status:
            description: SignalStatus counts the objects as of the latest poll that
              worked.
            properties:
              affected:
                description: Affected counts the objects that have the effect.
                format: int32
                type: integer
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
              effectsIn:
                description: EffectsIn is where this Signal's effects may be, so that
                  they can be undone after an edit.
                properties:
                  apiVersion:
                    description: APIVersion is a group and version, such as example.com/v1
                      or v1.
                    maxLength: 320
                    minLength: 1
                    type: string
                  keys:
                    description: Keys name the labels, annotations, taints and conditions,
                      such as label:example.com/disk.
                    items:
                      type: string
                    type: array
                  kind:
                    maxLength: 63
                    minLength: 1
                    type: string
                  namespaces:
                    description: Namespaces is empty for all.
                    items:
                      type: string
                    type: array
                required:
                - apiVersion
                - keys
                - kind
                type: object
              matched:
                description: Matched counts the objects in the target.
                format: int32
                type: integer
              observedGeneration:
                format: int64
                type: integer
              pending:
                description: Pending counts those that have not been selected for
                  long enough.
                format: int32
                type: integer
              selected:
                description: Selected counts those of them that select gives.
                format: int32
                type: integer
              unmatched:
                description: Unmatched counts the names that select gives and that
                  match no object in the target.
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
