package snapshot

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Labels on everything that is stored.
const (
	LabelCluster = "holdfast.dev/cluster"
	LabelMirror  = "holdfast.dev/mirror"
	LabelRole    = "holdfast.dev/role"
)

// Values of LabelRole.
const (
	// RoleCurrent is an object's snapshot, and RoleReplaced that of an earlier object with its name.
	RoleCurrent  = "current"
	RoleReplaced = "replaced"
	RolePart     = "part"
	RoleSecret   = "secret"
	// roleReserved holds the place of a snapshot whose parts and Secrets are still being written.
	roleReserved = "reserved"
)

// Annotations at the destination.
const (
	// AnnotationSummary holds a Summary, so that a listing of metadata is enough for retention and pruning.
	AnnotationSummary = "holdfast.dev/summary"
	// AnnotationDeletedAt is when the source was found to be gone, which starts its retention.
	AnnotationDeletedAt = "holdfast.dev/source-deleted-at"
	// annotationOriginal holds the metadata of the Secret that a copy was made of.
	annotationOriginal = "holdfast.dev/original"
	// annotationReserved holds a reservation, annotationSavedFor gives a reused part a new version, and
	// annotationUnused marks a Secret that may be pruned. reserve.go explains all three.
	annotationReserved = "holdfast.dev/reserved"
	annotationSavedFor = "holdfast.dev/saved-for"
	annotationUnused   = "holdfast.dev/unused"
)

// Annotations on sources.
const (
	// AnnotationOperation, when "migrate" or "restore", keeps an object from being copied.
	AnnotationOperation = "holdfast.dev/operation"
	OperationRestore    = "restore"
	// AnnotationRestoredFrom is the cluster whose snapshot was restored onto the object.
	AnnotationRestoredFrom = "holdfast.dev/restored-from"
)

// InOperation reports whether obj is migrating or restoring, by our annotation or by Gardener's.
func InOperation(obj metav1.Object) bool {
	annotations := obj.GetAnnotations()
	// Any value of ours counts, so that a misspelt one errs on the side of the last good copy.
	return annotations[AnnotationOperation] != "" ||
		slices.Contains([]string{"migrate", "restore", "wait-for-state"}, annotations["gardener.cloud/operation"])
}

// SourceFinalizerPrefix and a mirror's name make the finalizer that it puts on its sources.
const SourceFinalizerPrefix = "mirror.holdfast.dev/"
