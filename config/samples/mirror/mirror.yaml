# Copies each Network's state to the cluster in Secret holdfast-system/vault. It needs network-crd.yaml.
apiVersion: holdfast.dev/v1alpha1
kind: StateMirror
metadata:
  name: networks
spec:
  sources:
    - apiVersion: example.com/v1
      kind: Network
      fields: [.status.state]
      references: .status.resources
  destination:
    namespace: backups
    kubeconfigSecretRef: {name: vault, key: kubeconfig}
