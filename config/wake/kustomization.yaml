# config/default, with a port at which a POST to /signals/NAME makes the leader poll that Signal.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
  - service.yaml
patches:
  - target:
      kind: Deployment
      name: holdfast
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --wake-bind-address=:8082
      - op: add
        path: /spec/template/spec/containers/0/ports/-
        value: {name: wake, containerPort: 8082}
