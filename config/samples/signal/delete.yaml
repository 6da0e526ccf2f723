# Deletes the Tunnels that an inventory lists as decommissioned. The Signal only sets a condition, and the
# policy deletes under all its guards. It needs ../heartbeat/tunnel-crd.yaml.
apiVersion: holdfast.dev/v1alpha1
kind: Signal
metadata:
  name: decommissioned
spec:
  http:
    url: https://inventory.example.com/tunnels?state=decommissioned
    interval: 30s
  select: body.map(t, t.namespace + '/' + t.name)
  target: {apiVersion: example.com/v1, kind: Tunnel}
  effect:
    condition: {type: Decommissioned}
---
apiVersion: holdfast.dev/v1alpha1
kind: HeartbeatPolicy
metadata:
  name: decommissioned
spec:
  target: {apiVersion: example.com/v1, kind: Tunnel}
  heartbeat:
    unhealthy: [{type: Decommissioned, status: "True"}]
  staleAfter: 10m
  deletionGracePeriod: 5m
  action: Delete
