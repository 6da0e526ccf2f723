# No image is published: load the one from `make dist` onto your nodes, or push it to your own registry.
image:
  repository: holdfast
  tag: dev
  # A digest, such as sha256:..., replaces the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 512Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Empty means that replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
podAnnotations: {}

# The operator's ports. The API server calls the webhook's on the pod itself, so firewalls must admit it.
ports:
  webhook: 9443
  metrics: 8443
  health: 8081
  wake: 8082
# For an API server that cannot reach pod IPs. The namespace must admit privileged pods, and each replica
# needs a node of its own with these ports free. An upgrade stops a replica before it starts the next.
hostNetwork: false

# A feature that is off gets no permission, webhook or admission policy, and so cannot clean up after
# itself. To retire one that has been in use, first turn it off under settings.features.
features:
  holds: true
  rollouts: true
  heartbeats: true
  machines: true
  mirrors: true
  signals: true

# Serve the Service holdfast-wake, at which a POST with a Signal's own token makes the leader poll it.
wake:
  enabled: false

# If set, only holds and rollouts run, only in these namespaces, and no CRD is installed.
watchNamespaces: []

# The settings file. The chart refuses what the operator would, and a change needs no restart.
settings:
  watchers:
    tty: {interval: 2s, timeout: 1s, concurrency: 64}
  holds: {idleTimeout: 1h, drainDeadline: 1h, maxDrainDeadline: 24h, unknownTimeout: 10m}

# CRDs are upgraded with the chart, and kept when it is uninstalled.
crds:
  enabled: true

# `helm template` leaves out the hook that cleans up before an uninstall, because kubectl would run it at
# once. Set this only for a tool that renders the chart and honours pre-delete hooks, such as Argo CD.
forceUninstallHook: false

# A tracker on every node, so that pods need no sidecar. The namespace must admit privileged pods.
nodeTracker:
  enabled: false
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists

# Have cert-manager, which must be installed, issue the webhooks' certificate.
certManager:
  enabled: false

# Let only these NetworkPolicy peers reach the webhooks, such as [{ipBlock: {cidr: 10.0.0.0/28}}].
# They must cover wherever the API server's calls come from, or the webhooks fail open.
networkPolicy:
  enabled: false
  apiServer: []

# Both need the Prometheus operator's CRDs. The labels are those that your Prometheus selects on.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
