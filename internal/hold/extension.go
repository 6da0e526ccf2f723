package hold

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/watchers"
)

// extensionSpacing bounds the writes and warnings that requests from inside a pod can cause.
const extensionSpacing = 3 * time.Second

func isExtension(s watchers.Session) bool { return s.Kind == watchers.SessionExtension }

// ExtendedBy returns the time that people inside pod have been granted.
func ExtendedBy(pod *corev1.Pod) (total time.Duration) {
	if c := podstatus.Condition(pod, ConditionExtended); c != nil {
		total, _ = duration.Parse(c.Message)
	}
	return total
}

// extension returns ConditionExtended if the pod should have it. A tracker goes on listing a request, so
// each is known by its start and counted once.
func extension(f Facts, drain *Drain) *corev1.PodCondition {
	if drain == nil {
		return nil
	}
	c := podstatus.Condition(f.Pod, ConditionExtended)
	earliest := drain.Since.Add(-startLag)
	if c != nil {
		earliest = c.LastProbeTime.Add(extensionSpacing)
	}
	total, room := ExtendedBy(f.Pod), f.Options.MaxDrainDeadline-f.Options.DrainDeadline
	for _, s := range f.Seen.Value {
		if !isExtension(s) || s.Since.Before(earliest) || s.Since.After(f.Now.Add(startLag)) || total >= room {
			continue
		}
		if more, err := duration.Parse(s.Command); err == nil && more >= time.Second {
			total, earliest = total+min(more.Truncate(time.Second), room-total), s.Since.Add(extensionSpacing)
			c = &corev1.PodCondition{
				Type: ConditionExtended, Status: corev1.ConditionTrue, Reason: ReasonExtended, Message: duration.Format(total),
				LastTransitionTime: metav1.NewTime(f.Now), LastProbeTime: metav1.NewTime(s.Since),
			}
		}
	}
	return c
}

// deadlineAfter returns the end of a deadline that started at since.
func deadlineAfter(pod *corev1.Pod, options Options, since time.Time) time.Time {
	return since.Add(options.DrainDeadline + min(ExtendedBy(pod), max(options.MaxDrainDeadline-options.DrainDeadline, 0)))
}

// removalDeadline is deadlineAfter for a drain or a delete, which also waits for a hold by hand.
func removalDeadline(pod *corev1.Pod, options Options, since time.Time) time.Time {
	deadline := deadlineAfter(pod, options, since)
	if manual := podstatus.Condition(pod, ConditionManual); manual != nil && manual.LastProbeTime.After(deadline) {
		return slices.MinFunc([]time.Time{manual.LastProbeTime.UTC(), since.Add(options.MaxDrainDeadline)}, time.Time.Compare)
	}
	return deadline
}
