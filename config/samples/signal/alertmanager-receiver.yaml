# This is not a manifest. Merge it into Alertmanager's own configuration, and mount the wake token at that path.
route:
  receiver: others
  routes:
    - matchers: ['alertname="NodeOverheating"']
      receiver: holdfast
      group_by: [node]
      group_wait: 0s
      group_interval: 5s
      continue: true
receivers:
  - name: others
  - name: holdfast
    webhook_configs:
      - url: http://holdfast-wake.holdfast-system/signals/overheating
        send_resolved: true
        http_config:
          authorization: {credentials_file: /etc/alertmanager/wake/token}
