# All that a mirror's destination needs. Nothing runs there. Choose the namespace when you apply it:
#   kubectl apply -n backups -k config/destination
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: holdfast
resources:
  - ../crd/snapshots
  - access.yaml
