# Deletes a Tunnel five minutes after its last heartbeat. It needs tunnel-crd.yaml.
apiVersion: holdfast.dev/v1alpha1
kind: HeartbeatPolicy
metadata:
  name: tunnels
spec:
  target: {apiVersion: example.com/v1, kind: Tunnel}
  heartbeat: {field: .status.lastSynced}
  staleAfter: 3m
  deletionGracePeriod: 2m
  action: Delete
