package hold

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

// overAge returns ConditionMaxHold for a hold that has reached its maximum age, or else when it will, if ever.
// The deadline starts when we notice, so that a newly lowered maximum still leaves people the whole warning.
func overAge(f Facts) (*corev1.PodCondition, time.Time) {
	if f.Options.MaxHold == 0 {
		return nil, time.Time{}
	}
	c := corev1.PodCondition{
		Type: ConditionMaxHold, Status: corev1.ConditionTrue, Reason: ReasonMaxHoldReached,
		Message: "the hold is older than its maximum of " + duration.Format(f.Options.MaxHold),
	}
	if recorded := podstatus.Condition(f.Pod, ConditionMaxHold); recorded != nil {
		c.LastTransitionTime, c.LastProbeTime = recorded.LastTransitionTime, recorded.LastProbeTime
	} else if held := podstatus.Condition(f.Pod, ConditionHeld); held != nil && held.Status == corev1.ConditionTrue {
		c.LastTransitionTime, c.LastProbeTime = metav1.NewTime(apitime.RoundUp(f.Now)), held.LastTransitionTime
	} else {
		return nil, time.Time{}
	}
	if at := apitime.Deadline(c.LastProbeTime.Time, f.Options.MaxHold); f.Now.Before(at) {
		return nil, at
	}
	return &c, time.Time{}
}

// ageLimit returns the deadline that ConditionMaxHold stands for, or nil if c is.
func ageLimit(pod *corev1.Pod, c *corev1.PodCondition, options Options) *Drain {
	if c == nil {
		return nil
	}
	since := c.LastTransitionTime.UTC()
	return &Drain{RequestedBy: "max-hold", Since: since, Deadline: deadlineAfter(pod, options, since), Cause: CauseMaxHold}
}
