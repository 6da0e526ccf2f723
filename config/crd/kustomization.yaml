apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: holdfast
resources:
  - holdfast.dev_heartbeatpolicies.yaml
  - holdfast.dev_machines.yaml
  - holdfast.dev_machinesets.yaml
  - holdfast.dev_providers.yaml
  - holdfast.dev_signals.yaml
  - holdfast.dev_statemirrors.yaml
  - snapshots
