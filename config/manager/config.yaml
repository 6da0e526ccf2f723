# The operator reloads this while it runs, so the name carries no content hash.
apiVersion: v1
kind: ConfigMap
metadata:
  name: holdfast-config
data:
  config.yaml: |
    watchers:
      tty:
        interval: 2s
        timeout: 1s
        concurrency: 64
    holds:
      idleTimeout: 1h
      drainDeadline: 1h
      maxDrainDeadline: 24h
      unknownTimeout: 10m
