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
      unknownTimeout: 10m
