# A folder of its own, because config/destination needs this CRD and no other.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - holdfast.dev_statesnapshots.yaml
