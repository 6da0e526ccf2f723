apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - devbox.yaml
  - jupyter.yaml
  - statefulset.yaml
  - deployment.yaml
  - pod.yaml
  - login-protector.yaml
  - label-only.yaml
  - busy-probe.yaml
  - hold-command.yaml
