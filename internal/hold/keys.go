package hold

import (
	"maps"
	"slices"
)

// These bound what a tenant can make the operator remember of one annotation.
const (
	maxHintBytes   = 128
	maxOptionBytes = 512
	maxRecordBytes = 4 << 10
)

// inheritable has the annotations that may stand on a workload or a Namespace as well as on a pod.
var inheritable = []string{
	AnnotationTrackerName, AnnotationTrackerPort, AnnotationIdleTimeout, AnnotationDrainDeadline, AnnotationBusyProbe, AnnotationMaxHold,
	AnnotationWork, AnnotationBusyWhen, AnnotationNotify, AnnotationHoldUntil, AnnotationHoldReason,
	legacyTrackerName, legacyTrackerPort,
}

// ReleaseKeys are the annotations that release a pod.
var ReleaseKeys = []string{AnnotationRelease, legacyRelease}

// RolloutKeys has the annotations that stand only on a StatefulSet.
var RolloutKeys = []string{AnnotationRolloutGroup, AnnotationRolloutPaused, AnnotationRolloutMaxUnavailable}

// annotationLimits has every annotation that holds read or write, with the most bytes that are read of it.
var annotationLimits = func() map[string]int {
	limits := map[string]int{}
	for _, key := range slices.Concat(ReleaseKeys, inheritable, RolloutKeys) {
		limits[key] = maxOptionBytes
	}
	for _, key := range []string{AnnotationReport, AnnotationVisits, annotationReplaced, annotationInherited} {
		limits[key] = maxRecordBytes
	}
	return limits
}()

// Annotations lists the annotations under Prefix and LegacyPrefix that mean something on a pod or one of its Parents.
func Annotations() []string { return slices.Sorted(maps.Keys(annotationLimits)) }

// AnnotationLimit returns the most bytes that are read of an annotation, which is zero if it is never read.
func AnnotationLimit(key string) int {
	if _, found := hints[key]; found || key == AnnotationRecount {
		return maxHintBytes
	}
	return annotationLimits[key]
}

// fits reports whether a record would be cached whole. One that is not would be written again and again.
func fits(record *string) bool { return record == nil || len(*record) <= maxRecordBytes }
