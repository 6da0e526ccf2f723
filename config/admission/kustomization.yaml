apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: holdfast
resources:
  - agent_policy.yaml
  - nesting_policy.yaml
