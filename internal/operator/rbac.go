package operator

// Every permission of the operator, with its reason. `make generate` turns these into config/rbac/role.yaml.

// Labels, annotations and conditions are written through the status subresource, which cannot
// change a pod's spec. The operator cannot exec into a pod.
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=pods/status,verbs=patch

// Holds.
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete

// Pods opt in through these. Only the metadata of those that say something about holds is kept.
// +kubebuilder:rbac:groups=apps,resources=deployments;daemonsets,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch

// A refused delete's deadline lasts while the pod's owner wants it gone. When its hold ends, a pod whose
// owner or namespace has been deleted is deleted at once, since Kubernetes would be slow to try again.
// +kubebuilder:rbac:groups=apps,resources=replicasets,verbs=get
// +kubebuilder:rbac:groups=apps,resources=controllerrevisions,verbs=list
// +kubebuilder:rbac:groups="",resources=pods,verbs=delete

// A drain deadline and the autoscaler hints depend on whether the pod's node is leaving, and a Node can be held by hand.
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list;watch

// Whether the node tracker is installed.
// +kubebuilder:rbac:groups=apps,namespace=holdfast-system,resources=daemonsets,resourceNames=holdfast-tracker,verbs=list;watch

// Certificates for the webhooks and the node tracker.
// +kubebuilder:rbac:groups="",namespace=holdfast-system,resources=secrets,verbs=create
// +kubebuilder:rbac:groups="",namespace=holdfast-system,resources=secrets,resourceNames=holdfast-ca;holdfast-tracker-tls,verbs=get;list;watch;update
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,resourceNames=holdfast,verbs=get;list;watch;patch

// Rollouts evict pods and settle currentRevision.
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch
// +kubebuilder:rbac:groups=apps,resources=statefulsets/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create

// Heartbeat policies. Access to the kinds that they name comes from the aggregated role holdfast-kinds.
// +kubebuilder:rbac:groups=holdfast.dev,resources=heartbeatpolicies,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=holdfast.dev,resources=heartbeatpolicies/status,verbs=update
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;list;watch

// Machines, their sets and their Providers. A set blocks its own deletion through its Machines' owner references.
// +kubebuilder:rbac:groups=holdfast.dev,resources=machines,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=holdfast.dev,resources=machines/status,verbs=get;patch;update
// +kubebuilder:rbac:groups=holdfast.dev,resources=machinesets;providers,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=holdfast.dev,resources=machinesets/status;machinesets/finalizers;providers/status,verbs=update

// The cluster's ID, and the tokens and kubeconfigs that Providers, mirrors and Signals name.
// +kubebuilder:rbac:groups="",resources=namespaces,resourceNames=kube-system,verbs=get
// +kubebuilder:rbac:groups="",namespace=holdfast-system,resources=secrets,verbs=get

// An account for each agent, listed to find those whose Machine is gone. Kubernetes lets a Role grant only what its maker has.
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=create
// +kubebuilder:rbac:groups="",namespace=holdfast-system,resources=serviceaccounts,verbs=get;list;create;delete
// +kubebuilder:rbac:groups="",namespace=holdfast-system,resources=serviceaccounts/token,verbs=create

// Termination drains and deletes a Machine's Nodes. It deletes a pod when terminationGracePeriod runs out.
// +kubebuilder:rbac:groups="",resources=nodes,verbs=patch;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=delete
// +kubebuilder:rbac:groups=storage.k8s.io,resources=volumeattachments,verbs=list

// A pod that stays on such a Node keeps its volumes, which its claims name.
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get

// Mirrors, and their snapshots when the destination is this cluster. Access to source kinds, to what
// they refer to, and to Secrets at such a destination comes from roles that an admin adds.
// +kubebuilder:rbac:groups=holdfast.dev,resources=statemirrors,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=holdfast.dev,resources=statemirrors/status,verbs=update
// +kubebuilder:rbac:groups=holdfast.dev,resources=statesnapshots,verbs=get;list;create;update;patch;delete

// Signals, and their effects on Nodes. Those on pods go through pods/status, and other kinds come from holdfast-kinds.
// +kubebuilder:rbac:groups=holdfast.dev,resources=signals,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=holdfast.dev,resources=signals/status,verbs=update
// +kubebuilder:rbac:groups="",resources=nodes;nodes/status,verbs=patch

// Whether a scraper may read the metrics.
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Leader election, which reports through core Events. Kubernetes cannot limit `create` by name.
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=holdfast-system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=holdfast-system,resources=leases,resourceNames=holdfast,verbs=get;update
// +kubebuilder:rbac:groups="",namespace=holdfast-system,resources=events,verbs=create;patch
