package doctor

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/rollout"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/internal/text/spelling"
)

// userKeys are the names that users write, and so the ones that a misspelt key may stand for.
var userKeys = []string{
	hold.LabelProtect, hold.AnnotationTrackerName, hold.AnnotationTrackerPort, hold.AnnotationRelease,
	hold.AnnotationIdleTimeout, hold.AnnotationDrainDeadline, hold.AnnotationBusyProbe, hold.AnnotationMaxHold,
	hold.AnnotationBusyWhen, hold.AnnotationWork, hold.AnnotationNotify, hold.AnnotationHoldUntil, hold.AnnotationHoldReason,
	hold.AnnotationRolloutGroup, hold.AnnotationRolloutPaused, hold.AnnotationRolloutMaxUnavailable,
	heartbeat.AnnotationExempt, heartbeat.AnnotationFirstTimeout, snapshot.AnnotationOperation,
}

// The keys that mean something on a workload or a Machine. A policy, a mirror or a Signal can name any kind.
var (
	knownLabels      = []string{hold.LabelProtect, hold.LabelPodUID, v1alpha1.LabelMachineSet, v1alpha1.LabelTemplateHash}
	holdAnnotations  = hold.Annotations()
	otherAnnotations = []string{
		heartbeat.AnnotationMark, heartbeat.AnnotationExempt, heartbeat.AnnotationFirstTimeout,
		snapshot.AnnotationOperation, snapshot.AnnotationRestoredFrom, hold.Prefix + "restoring", hold.Prefix + "round", signal.AnnotationRecord,
	}
)

const label, annotation = "label", "annotation"

// checkKeys finds keys that have no effect on o: unknown, misspelt or misplaced ones.
func (e *exam) checkKeys(o object, meta metav1.Object) {
	for written, key := range keysOf(meta) {
		e.checkKey(o, meta, written, key, false)
	}
}

// checkTemplateKeys covers a workload that has no pod just now. Otherwise its pods are reported.
func (e *exam) checkTemplateKeys(o object, template *corev1.PodTemplateSpec) {
	for written, key := range keysOf(template) {
		if !e.onSomePod(namespacedKey{o.Namespace, written, key}) {
			e.checkKey(o, template, written, key, true)
		}
	}
}

func (e *exam) checkKey(o object, meta metav1.Object, written, key string, inTemplate bool) {
	message := fmt.Sprintf("the %s %s has no effect", written, key)
	if inTemplate {
		message = fmt.Sprintf("the %s %s in its pod template has no effect", written, key)
	}
	ofHolds := written == annotation && slices.Contains(holdAnnotations, key)
	set, _ := meta.(*appsv1.StatefulSet)
	byHand := key == hold.AnnotationHoldUntil || key == hold.AnnotationHoldReason
	switch {
	case ofHolds && slices.Contains(hold.RolloutKeys, key) && !rollout.Rolled(set):
		e.add(warning, "MisspeltKey", o, message+" here", "remove it: it is read only on an OnDelete StatefulSet that has the label "+hold.LabelProtect+" itself")
		return
	case o.Kind == podview.KindNode && ((ofHolds && !byHand) || (written == label && key == hold.LabelProtect)):
		e.add(warning, "MisspeltKey", o, message+" on a Node", "move it to the pods, their workload or their Namespace")
		return
	case ofHolds && slices.Contains(userKeys, key) && !inTemplate && (o.Kind == "Job" || o.Kind == "CronJob"):
		if !e.onSomePod(namespacedKey{o.Namespace, written, key}) {
			e.add(warning, "MisspeltKey", o, message+" on a "+o.Kind, "move it to the pod template's metadata.annotations")
		}
		return
	case ofHolds, written == annotation && slices.Contains(otherAnnotations, key), written == label && slices.Contains(knownLabels, key):
		return
	}
	meant := intended(key)
	if meant == "" {
		// Other features and their agents write keys of their own on Nodes.
		if strings.HasPrefix(key, hold.Prefix) && o.Kind != podview.KindNode {
			e.add(warning, "UnknownKey", o, message+": holdfast knows no such "+written, "correct or remove it, unless the operator is newer than this command")
		}
		return
	}
	level, proper := warning, annotation
	if meant == hold.LabelProtect {
		proper = label
		if _, found := meta.GetLabels()[meant]; !found && o.Kind != podview.KindNode {
			level = failure
		}
	}
	e.add(level, "MisspeltKey", o, message, fmt.Sprintf("replace it with the %s %s", proper, meant))
}

// keysOf yields whether each key is written as a label or an annotation, and the key, in a fixed order.
func keysOf(meta metav1.Object) iter.Seq2[string, string] {
	return func(yield func(written, key string) bool) {
		for _, key := range slices.Sorted(maps.Keys(meta.GetLabels())) {
			if !yield(label, key) {
				return
			}
		}
		for _, key := range slices.Sorted(maps.Keys(meta.GetAnnotations())) {
			if !yield(annotation, key) {
				return
			}
		}
	}
}

type namespacedKey struct{ namespace, written, key string }

// onSomePod reports whether one of the pods that are checked has the key.
func (e *exam) onSomePod(k namespacedKey) bool {
	if e.podKeys == nil {
		e.podKeys = map[namespacedKey]bool{}
		for _, pod := range e.podPointers() {
			for written, key := range keysOf(pod) {
				if pod.DeletionTimestamp == nil && !podstatus.Finished(pod) {
					e.podKeys[namespacedKey{pod.Namespace, written, key}] = true
				}
			}
		}
	}
	return e.podKeys[k]
}

// intended returns the user key that key is or resembles, or "".
func intended(key string) string {
	domain, name, found := strings.Cut(strings.ToLower(key), "/")
	if !found || (!strings.HasPrefix(domain, "holdfast") && spelling.Distance(domain+"/", hold.Prefix) > 2) {
		return ""
	}
	best, least := "", 3
	for _, candidate := range userKeys {
		short := strings.TrimPrefix(candidate, hold.Prefix)
		d := spelling.Distance(name, short)
		if strings.HasPrefix(name, short) {
			d = min(d, 2)
		}
		if d < least {
			best, least = candidate, d
		}
	}
	return best
}
