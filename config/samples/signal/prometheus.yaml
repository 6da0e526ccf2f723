# Keeps new pods off each Node for which a Prometheus query has a result.
apiVersion: holdfast.dev/v1alpha1
kind: Signal
metadata:
  name: disk-failing
spec:
  http:
    url: http://prometheus.monitoring:9090/api/v1/query?query=disk_failing > 0
    interval: 30s
  select: body.data.result.map(r, r.metric.node)
  target: {apiVersion: v1, kind: Node}
  effect:
    taint: {key: example.com/disk, value: failing, effect: NoSchedule}
