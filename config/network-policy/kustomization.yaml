# Lets only the API server reach the webhooks. Fill in policy.yaml, and apply it beside the install.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: holdfast
resources:
  - policy.yaml
