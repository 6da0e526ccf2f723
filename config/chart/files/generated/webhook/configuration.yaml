# The operator fills in caBundle, and adds a secret token to each path. The kustomization and the
# chart leave the paths out, so that applying them again keeps the token.
#
# All the webhooks fail open, so an outage of the operator blocks nothing; held pods keep their
# PodDisruptionBudgets. The first two have no objectSelector because it would be matched against the
# Eviction or the exec options, which do not carry the pod's labels.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: holdfast
  annotations:
    # AKS would otherwise write a namespaceSelector of its own, with which a later apply conflicts.
    admissions.enforcer/disabled: "true"
webhooks:
  # Refuses to evict an opted-in pod while it is in use.
  - name: eviction.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: holdfast-system
        name: holdfast-webhook
        path: /eviction
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
        scope: Namespaced
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
  # Records who enters an opted-in pod. It never denies.
  - name: visit.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: holdfast-system
        name: holdfast-webhook
        path: /visit
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CONNECT]
        resources: [pods/exec, pods/attach, pods/portforward]
        scope: Namespaced
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 1
  # Refuses to delete a pod that is in use and labelled holdfast.dev/protect=all, itself or through a parent.
  # Only opted-in pods have the label below, and a kubelet's last delete of one is not sent.
  - name: deletion.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: holdfast-system
        name: holdfast-webhook
        path: /deletion
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [pods]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/pod-uid, operator: Exists}
    matchConditions:
      - name: not-yet-terminating
        expression: "!has(oldObject.metadata.deletionTimestamp)"
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
