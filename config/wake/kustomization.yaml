# A port at which a POST to /signals/NAME makes the leader poll that Signal. List this folder under
# components, in a kustomization that has one of the installs under resources.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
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
