package hold

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

// Reasons of ConditionDrain.
const (
	// ReasonNodeCordoned means that the pod's node was cordoned, so uncordoning it ends the drain.
	ReasonNodeCordoned = "NodeCordoned"
	// ReasonEvictionRefused is any other eviction.
	ReasonEvictionRefused = "EvictionRefused"
)

// DrainOf returns the drain that is waiting for pod, or nil. Only its start is stored, so a new
// annotation or setting moves the deadline, and nothing moves it past the maximum.
func DrainOf(pod *corev1.Pod, options Options) *Drain {
	c := podstatus.Condition(pod, ConditionDrain)
	if c == nil {
		return nil
	}
	since := c.LastTransitionTime.UTC()
	drain := &Drain{RequestedBy: c.Message, Since: since, Deadline: since.Add(options.DrainDeadline)}
	if removal := podstatus.Condition(pod, ConditionRemoval); removal != nil && removal.LastProbeTime.Time.Before(drain.Deadline) {
		drain.Deadline = removal.LastProbeTime.UTC()
	}
	return drain
}

// StartDrain returns the condition for a first refused eviction.
func StartDrain(user string, cordoned bool, now time.Time) corev1.PodCondition {
	start := metav1.NewTime(apitime.RoundUp(now))
	c := corev1.PodCondition{
		Type: ConditionDrain, Status: corev1.ConditionTrue, Reason: ReasonEvictionRefused,
		Message: plaintext.Line(user, MaxUserName), LastTransitionTime: start, LastProbeTime: start,
	}
	if cordoned {
		c.Reason = ReasonNodeCordoned
	}
	return c
}

// AttemptSpacing is how far apart the recorded attempts of a drain are, to spare a write for each.
func AttemptSpacing(s settings.Holds) time.Duration {
	return min(s.DrainAbandonedAfter/4, 30*time.Second)
}

// AbandonedAt is when a drain last heard of at that time counts as abandoned.
func AbandonedAt(lastHeard time.Time, s settings.Holds) time.Time {
	return apitime.Deadline(lastHeard, AttemptSpacing(s)+s.DrainAbandonedAfter)
}
