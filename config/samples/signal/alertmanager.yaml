# Gives a Node a condition while the alert NodeOverheating fires for it and is not silenced.
# alertmanager-receiver.yaml has Alertmanager wake this Signal, so the interval is only a fallback.
apiVersion: holdfast.dev/v1alpha1
kind: Signal
metadata:
  name: overheating
spec:
  http:
    url: http://alertmanager.monitoring:9093/api/v2/alerts?filter=alertname="NodeOverheating"&silenced=false&inhibited=false
    interval: 5m
  select: body.filter(a, has(a.labels.node)).map(a, a.labels.node)
  target: {apiVersion: v1, kind: Node}
  effect:
    condition: {type: Overheating}
  wake:
    tokenSecretRef: {name: alertmanager-wake, key: token}
