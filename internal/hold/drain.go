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

// Ending states the deadline. It is the message of ConditionWarned, and part of several Events.
func (d Drain) Ending() string { return "the hold ends at " + Timestamp(d.Deadline) }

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

// AttemptSpacing is the least time between two recorded attempts of a drain, so that not every retry costs a write.
func AttemptSpacing(s settings.Holds) time.Duration {
	return min(s.DrainAbandonedAfter/4, 30*time.Second)
}

// AbandonedAt is when a drain counts as abandoned, given its last recorded attempt.
func AbandonedAt(lastAttempt time.Time, s settings.Holds) time.Time {
	return apitime.Deadline(lastAttempt, AttemptSpacing(s)+s.DrainAbandonedAfter)
}
