// Package hold defines what a hold is: the names users write, the record kept on the pod, the
// PodDisruptionBudget that enforces it, and the decision whether a pod is held. It makes no API call.
package hold

import corev1 "k8s.io/api/core/v1"

// Prefix starts every label, annotation and condition of ours.
const Prefix = "holdfast.dev/"

// Labels, annotations and container names that users write.
const (
	LabelProtect            = Prefix + "protect"
	AnnotationTrackerName   = Prefix + "tracker-name"
	AnnotationTrackerPort   = Prefix + "tracker-port"
	AnnotationRelease       = Prefix + "release"
	AnnotationIdleTimeout   = Prefix + "idle-timeout"
	AnnotationDrainDeadline = Prefix + "drain-deadline"
	AnnotationBusyProbe     = Prefix + "busy-probe"
	AnnotationBusyWhen      = Prefix + "busy-when"
	AnnotationMaxHold       = Prefix + "max-hold"
	AnnotationWork          = Prefix + "work"
	AnnotationNotify        = Prefix + "notify"
	AnnotationHoldUntil     = Prefix + "hold-until"
	AnnotationHoldReason    = Prefix + "hold-reason"

	// These are read only on an OnDelete StatefulSet.
	AnnotationRolloutGroup          = Prefix + "rollout-group"
	AnnotationRolloutPaused         = Prefix + "rollout-paused"
	AnnotationRolloutMaxUnavailable = Prefix + "rollout-max-unavailable"

	// ReleaseOnce is the value of AnnotationRelease that ends only the present hold. The operator removes
	// the annotation once that work is over.
	ReleaseOnce = "once"

	// SidecarName is the default name of the tracker's container.
	SidecarName = "holdfast-tracker"
)

// The names of cybozu-go/login-protector, which its workloads keep.
const (
	LegacyPrefix       = "login-protector.cybozu.io/"
	LegacyLabelProtect = LegacyPrefix + "protect"
	legacyTrackerName  = LegacyPrefix + "tracker-name"
	legacyTrackerPort  = LegacyPrefix + "tracker-port"
	legacyRelease      = LegacyPrefix + "no-pdb"
	legacySidecarName  = "local-session-tracker"
)

// LabelPodUID is put on every pod that we manage, with the pod's own UID. It lets a budget select
// exactly one pod, and lets the operator cache only these pods, however they opted in.
const LabelPodUID = Prefix + "pod-uid"

// Annotations that the operator writes on pods.
const (
	// AnnotationReport holds a Report.
	AnnotationReport = Prefix + "report"
	// AnnotationVisits holds the latest Visits.
	AnnotationVisits = Prefix + "visits"
	// annotationReplaced holds the values that our autoscaler hints have replaced.
	annotationReplaced = Prefix + "replaced-annotations"
	// annotationInherited holds the label and options of the pod's workload.
	annotationInherited = Prefix + "inherited"
)

// AnnotationRollout marks an Eviction as part of our own rollout, which can wait and so starts no deadline.
const AnnotationRollout = Prefix + "rollout"

// The webhook refuses a dry-run Eviction that has AnnotationPing with PingAnswer, whatever pod it names.
// That proves that the API server can reach the webhook.
const (
	AnnotationPing = Prefix + "ping"
	PingAnswer     = "holdfast's webhook is reachable"
)

// AnnotationRecount is changed on a budget to make Kubernetes count its pods again.
const AnnotationRecount = Prefix + "recount"

// TaintTerminating is on the Node of a terminating Machine.
const TaintTerminating = Prefix + "terminating"

// NodeTrackerName is the name of the node tracker's DaemonSet, and its pods' app.kubernetes.io/name.
const NodeTrackerName = "holdfast-tracker"

// A hold's state lives in pod conditions. They outlast the operator, show in `kubectl describe`,
// and cannot be written with the built-in edit or admin role.
const (
	// ConditionHeld appears when a pod is first held, and turns False when the hold ends. With
	// ReasonReleasedOnce, the sessions that began before its probe time are the released ones.
	ConditionHeld corev1.PodConditionType = Prefix + "Held"
	// ConditionUnreachable is there while probes fail. Its transition time starts unknownTimeout.
	ConditionUnreachable corev1.PodConditionType = Prefix + "TrackerUnreachable"
	// ConditionDrain is there while a refused eviction is being retried. Its transition time starts the
	// deadline, its probe time is the latest attempt, and its message is who made the first.
	ConditionDrain corev1.PodConditionType = Prefix + "DrainRequested"
	// ConditionRemoval is there while the pod's Machine is terminating. Its probe time is when the pod
	// will be deleted, which no drain deadline can outlast.
	ConditionRemoval corev1.PodConditionType = Prefix + "RemovalScheduled"
	// ConditionCancelled remembers for a day that a drain of the node was cancelled during this hold. Its
	// probe time is when.
	ConditionCancelled corev1.PodConditionType = Prefix + "DrainCancelled"
	// ConditionMaxHold is there from when a hold reaches its maximum age until the work ends. Its transition
	// time starts the deadline, and its probe time is when the hold began.
	ConditionMaxHold corev1.PodConditionType = Prefix + "MaxHoldReached"
	// ConditionWarned records the latest warning to the pod's terminals. Its probe time is when that was given.
	ConditionWarned corev1.PodConditionType = Prefix + "DrainWarned"
	// ConditionDelete is ConditionDrain for a refused delete. Its reason is a Cause.
	ConditionDelete corev1.PodConditionType = Prefix + "DeleteRequested"
	// ConditionNotified has as its probe time the deadline that AnnotationNotify's endpoint was last told.
	ConditionNotified corev1.PodConditionType = Prefix + "Notified"
	// ConditionExtended has as its message the time that people inside the pod have added to its deadline.
	// Its probe time is the start of their latest request.
	ConditionExtended corev1.PodConditionType = Prefix + "Extended"
	// ConditionManual is True during a hold by hand. Its probe time is when that ends.
	ConditionManual corev1.PodConditionType = Prefix + "HeldByHand"
	// ConditionSignal is on a pod or a Node that Signals hold, and its message names them. The Signals own it.
	ConditionSignal corev1.PodConditionType = Prefix + "HeldBySignal"
	// ConditionIdle is there while a pod has no work. Its probe time is the last activity, or when we began to look.
	ConditionIdle corev1.PodConditionType = Prefix + "Idle"
	// ConditionUpdatePending records that the pod's terminals were told that a rollout of ours waits for it.
	ConditionUpdatePending corev1.PodConditionType = Prefix + "UpdatePending"
)
