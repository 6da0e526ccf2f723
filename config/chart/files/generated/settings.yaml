# Generated from internal/settings by `make generate`. Do not edit.
maxBytes: 262144
sections:
    "":
        - features
        - watchers
        - holds
        - machines
        - mirrors
        - signals
    features:
        - holds
        - rollouts
        - heartbeats
        - machines
        - mirrors
        - signals
    holds:
        - work
        - idleTimeout
        - maxIdleTimeout
        - drainDeadline
        - maxDrainDeadline
        - drainAbandonedAfter
        - maxHold
        - optionalEvictors
        - unknownTimeout
        - enforcement
        - autoscalerHints
    machines:
        - apiServer
        - apiServerCA
        - workers
        - setWorkers
        - createRate
        - providerRate
        - providerTimeout
        - notFoundSettle
        - notFoundTimeout
        - orphanGracePeriod
    mirrors:
        - debounce
        - maxDelay
    signals:
        - allowLinkLocal
    watchers:
        - tty
        - heartbeat
        - instance
        - remote
        - signal
    watchers.heartbeat:
        - interval
        - timeout
        - concurrency
        - rate
        - burst
    watchers.instance:
        - interval
        - timeout
        - concurrency
        - rate
        - burst
    watchers.remote:
        - interval
        - timeout
        - concurrency
        - rate
        - burst
    watchers.signal:
        - interval
        - timeout
        - concurrency
        - rate
        - burst
    watchers.tty:
        - interval
        - timeout
        - concurrency
        - rate
        - burst
keys:
    features.heartbeats:
        kind: boolean
        allowed: true or false
    features.holds:
        kind: boolean
        allowed: true or false
    features.machines:
        kind: boolean
        allowed: true or false
    features.mirrors:
        kind: boolean
        allowed: true or false
    features.rollouts:
        kind: boolean
        allowed: true or false
    features.signals:
        kind: boolean
        allowed: true or false
    holds.autoscalerHints:
        kind: boolean
        allowed: true or false
    holds.drainAbandonedAfter:
        kind: duration
        allowed: a duration from 1s to 1d
        default: 2m
        least: 1s
        most: 1d
    holds.drainDeadline:
        kind: duration
        allowed: a duration from 1s to 30d
        default: 1h
        least: 1s
        most: 30d
        cappedBy: holds.maxDrainDeadline
    holds.enforcement:
        kind: choice
        allowed: one of budget, webhook
        choices: [budget, webhook]
    holds.idleTimeout:
        kind: duration
        allowed: a duration from 1s to 30d
        default: 1h
        least: 1s
        most: 30d
        cappedBy: holds.maxIdleTimeout
    holds.maxDrainDeadline:
        kind: duration
        allowed: a duration from 1s to 30d
        default: 1d
        least: 1s
        most: 30d
    holds.maxHold:
        kind: duration
        allowed: a duration from 0s to 365d
        default: 0s
        least: 0s
        most: 365d
    holds.maxIdleTimeout:
        kind: duration
        allowed: a duration from 1s to 30d
        default: 1d
        least: 1s
        most: 30d
    holds.optionalEvictors:
        kind: patterns
        allowed: a list of user names, in which * is any text, or [] for none
    holds.unknownTimeout:
        kind: duration
        allowed: a duration from 1s to 30d
        default: 10m
        least: 1s
        most: 30d
    holds.work:
        kind: work
        allowed: a list of terminal, exec, ssh, port-forward, cpu and port:NUMBER, or none
    machines.apiServer:
        kind: url
        allowed: an https URL, or ""
    machines.apiServerCA:
        kind: ca
        allowed: PEM certificates, system, or ""
    machines.createRate:
        kind: number
        allowed: a whole number from 1 to 10000
        default: "100"
        least: "1"
        most: "10000"
    machines.notFoundSettle:
        kind: duration
        allowed: a duration from 1s to 1h
        default: 30s
        least: 1s
        most: 1h
    machines.notFoundTimeout:
        kind: duration
        allowed: a duration from 1s to 1d
        default: 5m
        least: 1s
        most: 1d
    machines.orphanGracePeriod:
        kind: duration
        allowed: a duration from 1s to 30d
        default: 10m
        least: 1s
        most: 30d
    machines.providerRate:
        kind: number
        allowed: a whole number from 1 to 10000
        default: "200"
        least: "1"
        most: "10000"
    machines.providerTimeout:
        kind: duration
        allowed: a duration from 100ms to 25s
        default: 20s
        least: 100ms
        most: 25s
    machines.setWorkers:
        kind: number
        allowed: a whole number from 1 to 256
        default: "4"
        least: "1"
        most: "256"
    machines.workers:
        kind: number
        allowed: a whole number from 2 to 1024
        default: "32"
        least: "2"
        most: "1024"
    mirrors.debounce:
        kind: duration
        allowed: a duration from 0s to 1h
        default: 500ms
        least: 0s
        most: 1h
    mirrors.maxDelay:
        kind: duration
        allowed: a duration from 0s to 1h
        default: 10s
        least: 0s
        most: 1h
    signals.allowLinkLocal:
        kind: boolean
        allowed: true or false
    watchers.heartbeat.burst:
        kind: number
        allowed: a whole number from 1 to 100000
        default: "1"
        least: "1"
        most: "100000"
    watchers.heartbeat.concurrency:
        kind: number
        allowed: a whole number from 1 to 4096
        default: "8"
        least: "1"
        most: "4096"
    watchers.heartbeat.interval:
        kind: duration
        allowed: a duration from 50ms to 1h
        default: 5s
        least: 50ms
        most: 1h
    watchers.heartbeat.rate:
        kind: rate
        allowed: a rate from 1/d to 1000000/s, or 0 for no limit
        default: "0"
        least: 1/d
        most: 1000000/s
    watchers.heartbeat.timeout:
        kind: duration
        allowed: a duration from 10ms to 1m
        default: 5s
        least: 10ms
        most: 1m
    watchers.instance.burst:
        kind: number
        allowed: a whole number from 1 to 100000
        default: "1"
        least: "1"
        most: "100000"
    watchers.instance.concurrency:
        kind: number
        allowed: a whole number from 1 to 4096
        default: "8"
        least: "1"
        most: "4096"
    watchers.instance.interval:
        kind: duration
        allowed: a duration from 50ms to 1h
        default: 30s
        least: 50ms
        most: 1h
    watchers.instance.rate:
        kind: rate
        allowed: a rate from 1/d to 1000000/s, or 0 for no limit
        default: "0"
        least: 1/d
        most: 1000000/s
    watchers.instance.timeout:
        kind: duration
        allowed: a duration from 10ms to 10m
        default: 30s
        least: 10ms
        most: 10m
    watchers.remote.burst:
        kind: number
        allowed: a whole number from 1 to 100000
        default: "1"
        least: "1"
        most: "100000"
    watchers.remote.concurrency:
        kind: number
        allowed: a whole number from 1 to 4096
        default: "8"
        least: "1"
        most: "4096"
    watchers.remote.interval:
        kind: duration
        allowed: a duration from 50ms to 1h
        default: 30s
        least: 50ms
        most: 1h
    watchers.remote.rate:
        kind: rate
        allowed: a rate from 1/d to 1000000/s, or 0 for no limit
        default: "0"
        least: 1/d
        most: 1000000/s
    watchers.remote.timeout:
        kind: duration
        allowed: a duration from 10ms to 10m
        default: 20s
        least: 10ms
        most: 10m
    watchers.signal.burst:
        kind: number
        allowed: a whole number from 1 to 100000
        default: "1"
        least: "1"
        most: "100000"
    watchers.signal.concurrency:
        kind: number
        allowed: a whole number from 1 to 4096
        default: "16"
        least: "1"
        most: "4096"
    watchers.signal.interval:
        kind: duration
        allowed: a duration from 50ms to 1h
        default: 30s
        least: 50ms
        most: 1h
    watchers.signal.rate:
        kind: rate
        allowed: a rate from 1/d to 1000000/s, or 0 for no limit
        default: "0"
        least: 1/d
        most: 1000000/s
    watchers.signal.timeout:
        kind: duration
        allowed: a duration from 10ms to 10m
        default: 10s
        least: 10ms
        most: 10m
    watchers.tty.burst:
        kind: number
        allowed: a whole number from 1 to 100000
        default: "1"
        least: "1"
        most: "100000"
    watchers.tty.concurrency:
        kind: number
        allowed: a whole number from 1 to 4096
        default: "64"
        least: "1"
        most: "4096"
    watchers.tty.interval:
        kind: duration
        allowed: a duration from 50ms to 1h
        default: 2s
        least: 50ms
        most: 1h
    watchers.tty.rate:
        kind: rate
        allowed: a rate from 1/d to 1000000/s, or 0 for no limit
        default: "0"
        least: 1/d
        most: 1000000/s
    watchers.tty.timeout:
        kind: duration
        allowed: a duration from 10ms to 1m
        default: 1s
        least: 10ms
        most: 1m
