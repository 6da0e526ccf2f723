# rules.yaml is the spec of the PrometheusRule in config/monitoring.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a hold over a day old, across a change of leader
    interval: 1m
    input_series:
      - {series: 'holdfast_hold_age_seconds{namespace="dev", pod="old", instance="a"}', values: 86400+60x3 stale}
      - {series: 'holdfast_hold_age_seconds{namespace="dev", pod="old", instance="b"}', values: _x4 86640+60x20}
      - {series: 'holdfast_hold_age_seconds{namespace="dev", pod="young"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: HoldfastLongHold, eval_time: 5m, exp_alerts: []}
      - alertname: HoldfastLongHold
        eval_time: 7m
        exp_alerts:
          - exp_labels: {namespace: dev, pod: old, severity: info}
            exp_annotations:
              summary: Pod dev/old has been held for over a day. Ask holdfast why.
  - name: a drain that has waited for a quarter of an hour, once for its node
    interval: 1m
    input_series:
      - {series: 'holdfast_drain_wait_seconds{namespace="dev", pod="a", node="slow"}', values: 0+60x20}
      - {series: 'holdfast_drain_wait_seconds{namespace="dev", pod="b", node="slow"}', values: 0+60x20}
      - {series: 'holdfast_drain_wait_seconds{namespace="dev", pod="c", node="quick"}', values: 0+60x12 stale}
    alert_rule_test:
      - {alertname: HoldfastDrainWaiting, eval_time: 14m, exp_alerts: []}
      - alertname: HoldfastDrainWaiting
        eval_time: 17m
        exp_alerts:
          - exp_labels: {node: slow, severity: warning}
            exp_annotations:
              summary: A drain of node slow is waiting for a pod that is in use. Ask holdfast why.
  - name: each breaker that stays open
    interval: 1m
    input_series:
      - {series: 'holdfast_heartbeat_breaker_open{policy="tunnels"}', values: 1x20}
      - {series: 'holdfast_heartbeat_breaker_open{policy="blip"}', values: 0x7 1x2 0x9}
      - {series: 'holdfast_machineset_breaker_open{namespace="dev", set="pool"}', values: 1x20}
      - {series: 'holdfast_machineset_breaker_open{namespace="dev", set="fine"}', values: 0x20}
      - {series: 'holdfast_provider_breaker_open{provider="cloud"}', values: 1x20}
      - {series: 'holdfast_provider_breaker_open{provider="fine"}', values: 0x20}
    alert_rule_test:
      - {alertname: HoldfastBreakerOpen, eval_time: 4m, exp_alerts: []}
      - alertname: HoldfastBreakerOpen
        eval_time: 10m
        exp_alerts:
          - exp_labels: {policy: tunnels, severity: warning}
            exp_annotations:
              summary: Too many objects of HeartbeatPolicy tunnels are stale for any to be deleted. Look for a shared cause.
          - exp_labels: {namespace: dev, set: pool, severity: warning}
            exp_annotations:
              summary: Too many Machines of set dev/pool are stale for any to be replaced. Look for a shared cause.
          - exp_labels: {provider: cloud, severity: warning}
            exp_annotations:
              summary: Provider cloud has too many orphans for any to be deleted. Check whether Machines were lost.
  - name: a watcher whose last sweep stands still
    interval: 1m
    input_series:
      - {series: 'holdfast_watcher_last_sweep_timestamp_seconds{watcher="tty"}', values: 0+60x5 300x20}
      - {series: 'holdfast_watcher_last_sweep_timestamp_seconds{watcher="remote"}', values: 0+60x25}
    alert_rule_test:
      - {alertname: HoldfastWatcherStalled, eval_time: 12m, exp_alerts: []}
      - alertname: HoldfastWatcherStalled
        eval_time: 17m
        exp_alerts:
          - exp_labels: {watcher: tty, severity: critical}
            exp_annotations:
              summary: The tty watcher has stopped sweeping. Read the leader's log.
  - name: watchers that vanish
    interval: 1m
    input_series:
      - {series: 'holdfast_watcher_last_sweep_timestamp_seconds{watcher="tty"}', values: 0+60x15 stale}
    alert_rule_test:
      - {alertname: HoldfastNoLeader, eval_time: 15m, exp_alerts: []}
      - alertname: HoldfastNoLeader
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica reports a watcher. The operator is down, has no leader or cannot be scraped.
  - name: a termination well past its deadline
    interval: 1m
    input_series:
      - {series: 'holdfast_machine_termination_overdue_seconds{namespace="dev", machine="stuck"}', values: 0+60x20}
      - {series: 'holdfast_machine_termination_overdue_seconds{namespace="dev", machine="draining"}', values: -3600+60x20}
    alert_rule_test:
      - {alertname: HoldfastTerminationStuck, eval_time: 10m, exp_alerts: []}
      - alertname: HoldfastTerminationStuck
        eval_time: 17m
        exp_alerts:
          - exp_labels: {namespace: dev, machine: stuck, severity: warning}
            exp_annotations:
              summary: Machine dev/stuck is still terminating well past its deadline. Ask holdfast why.
  - name: a backlog that keeps ageing
    interval: 1m
    input_series:
      - {series: 'holdfast_mirror_backlog_age_seconds{mirror="behind"}', values: 0+60x20}
      - {series: 'holdfast_mirror_backlog_age_seconds{mirror="busy"}', values: 30x20}
    alert_rule_test:
      - {alertname: HoldfastMirrorBehind, eval_time: 8m, exp_alerts: []}
      - alertname: HoldfastMirrorBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {mirror: behind, severity: warning}
            exp_annotations:
              summary: StateMirror behind has changes that are not copied. Read its conditions.
  - name: a mirror that is not ready
    interval: 1m
    input_series:
      - {series: 'holdfast_mirror_ready{mirror="broken"}', values: 0x20}
      - {series: 'holdfast_mirror_ready{mirror="fine"}', values: 1x20}
    alert_rule_test:
      - {alertname: HoldfastMirrorNotReady, eval_time: 10m, exp_alerts: []}
      - alertname: HoldfastMirrorNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {mirror: broken, severity: warning}
            exp_annotations:
              summary: StateMirror broken is not copying every change. Read its conditions.
  - name: a Signal that is not ready, and one that selects too much
    interval: 1m
    input_series:
      - {series: 'holdfast_signal_ready{signal="broken"}', values: 0x10}
      - {series: 'holdfast_signal_ready{signal="eager"}', values: 1x10}
      - {series: 'holdfast_signal_breaker_open{signal="broken"}', values: 0x10}
      - {series: 'holdfast_signal_breaker_open{signal="eager"}', values: 1x10}
    alert_rule_test:
      - {alertname: HoldfastSignalNotReady, eval_time: 4m, exp_alerts: []}
      - {alertname: HoldfastSignalBreakerOpen, eval_time: 4m, exp_alerts: []}
      - alertname: HoldfastSignalNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {signal: broken, severity: warning}
            exp_annotations:
              summary: The effects of Signal broken no longer follow its source. Ask holdfast why.
      - alertname: HoldfastSignalBreakerOpen
        eval_time: 6m
        exp_alerts:
          - exp_labels: {signal: eager, severity: warning}
            exp_annotations:
              summary: Signal eager selects more than maxAffected allows, and affects nothing new. Ask holdfast why.
  - name: bad settings on one replica
    interval: 1m
    input_series:
      - {series: 'holdfast_settings_valid{instance="a"}', values: 1x10 0x10}
      - {series: 'holdfast_settings_valid{instance="b"}', values: 1x21}
    alert_rule_test:
      - {alertname: HoldfastSettingsInvalid, eval_time: 10m, exp_alerts: []}
      - alertname: HoldfastSettingsInvalid
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The settings file is bad, and a replica that restarts will not come up. Run holdfast config check.
