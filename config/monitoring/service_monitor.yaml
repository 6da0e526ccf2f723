apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: holdfast
  namespace: holdfast-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  endpoints:
    - port: metrics
      scheme: https
      # A series' namespace and pod are those of what it is about, not the operator's.
      honorLabels: true
      authorization:
        credentials: {name: holdfast-scraper, key: token}
      tlsConfig:
        serverName: holdfast-metrics.holdfast-system.svc
        ca:
          secret: {name: holdfast-tracker-tls, key: ca.crt}
