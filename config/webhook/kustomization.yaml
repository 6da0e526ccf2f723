apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: holdfast
resources:
  - service.yaml
  - configuration.yaml
patches:
  # The operator adds a token to each path. If the install set that field too, every apply would undo
  # the token, and a server-side one would fail with a conflict.
  - target:
      kind: ValidatingWebhookConfiguration
    patch: |
      - {op: remove, path: /webhooks/0/clientConfig/service/path}
      - {op: remove, path: /webhooks/1/clientConfig/service/path}
      - {op: remove, path: /webhooks/2/clientConfig/service/path}
