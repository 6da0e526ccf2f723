apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: holdfast-system
labels:
  - pairs:
      app.kubernetes.io/name: holdfast
resources:
  - config.yaml
  - deployment.yaml
  - metrics_service.yaml
