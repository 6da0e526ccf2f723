# Each rule aggregates the replica's labels away, so that a change of leader does not restart it.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: holdfast
  namespace: holdfast-system
spec:
  groups:
    - name: holdfast
      rules:
        - alert: HoldfastLongHold
          expr: max by (namespace, pod) (holdfast_hold_age_seconds) > 24 * 3600
          for: 5m
          labels: {severity: info}
          annotations:
            summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} has been held for over a day. Ask holdfast why.
        - alert: HoldfastDrainWaiting
          expr: max by (node) (holdfast_drain_wait_seconds) > 600
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A drain of node {{ $labels.node }} is waiting for a pod that is in use. Ask holdfast why.
        - alert: HoldfastBreakerOpen
          expr: max by (policy) (holdfast_heartbeat_breaker_open) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Too many objects of HeartbeatPolicy {{ $labels.policy }} are stale for any to be deleted. Look for a shared cause.
        - alert: HoldfastBreakerOpen
          expr: max by (namespace, set) (holdfast_machineset_breaker_open) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Too many Machines of set {{ $labels.namespace }}/{{ $labels.set }} are stale for any to be replaced. Look for a shared cause.
        - alert: HoldfastBreakerOpen
          expr: max by (provider) (holdfast_provider_breaker_open) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Provider {{ $labels.provider }} has too many orphans for any to be deleted. Check whether Machines were lost.
        - alert: HoldfastWatcherStalled
          expr: time() - max by (watcher) (holdfast_watcher_last_sweep_timestamp_seconds) > 300
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The {{ $labels.watcher }} watcher has stopped sweeping. Read the leader's log.
        - alert: HoldfastNoLeader
          expr: absent(holdfast_watcher_last_sweep_timestamp_seconds)
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: No replica reports a watcher. The operator is down, has no leader or cannot be scraped.
        - alert: HoldfastTerminationStuck
          expr: max by (namespace, machine) (holdfast_machine_termination_overdue_seconds) > 600
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Machine {{ $labels.namespace }}/{{ $labels.machine }} is still terminating well past its deadline. Ask holdfast why.
        - alert: HoldfastMirrorBehind
          expr: max by (mirror) (holdfast_mirror_backlog_age_seconds) > 300
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: StateMirror {{ $labels.mirror }} has changes that are not copied. Read its conditions.
        - alert: HoldfastMirrorNotReady
          expr: max by (mirror) (holdfast_mirror_ready) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: StateMirror {{ $labels.mirror }} is not copying every change. Read its conditions.
        - alert: HoldfastSignalNotReady
          expr: max by (signal) (holdfast_signal_ready) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The effects of Signal {{ $labels.signal }} no longer follow its source. Ask holdfast why.
        - alert: HoldfastSignalBreakerOpen
          expr: max by (signal) (holdfast_signal_breaker_open) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Signal {{ $labels.signal }} selects more than maxAffected allows, and affects nothing new. Ask holdfast why.
        - alert: HoldfastSettingsInvalid
          expr: min(holdfast_settings_valid) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The settings file is bad, and a replica that restarts will not come up. Run holdfast config check.
