# config/default, with the webhooks' certificate issued by cert-manager, which must be installed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
  - certificate.yaml
patches:
  - path: configuration_patch.yaml
  - path: deployment_patch.yaml
  - target:
      kind: Deployment
      name: holdfast
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --webhook-cert-dir=/var/run/holdfast/webhook
