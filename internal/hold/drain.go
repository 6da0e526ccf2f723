package hold

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

const (
	// leavingSilence outlasts the pauses of drainers that keep their node cordoned: up to 1,000 s in OpenShift.
	leavingSilence = 30 * time.Minute
	// ReturnWindow is how long a cancelled drain is remembered, and how long one that has returned may stay away.
	ReturnWindow = duration.Day
)

// leavingTaints are what Karpenter (since and before 1.0), cluster-autoscaler and a Machine's termination
// put on a node that they are removing. None of them needs to cordon it.
var leavingTaints = []string{"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler", TaintTerminating}

// Leaving reports whether node, which may be nil, is being emptied.
func Leaving(node *corev1.Node) bool {
	return node != nil && (node.Spec.Unschedulable || node.DeletionTimestamp != nil ||
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(leavingTaints, t.Key) }))
}

// DrainOf returns the earliest deadline that is recorded on pod, or nil. Only its start is stored, so a new
// annotation or setting moves the deadline, and nothing moves it past the maximum.
func DrainOf(pod *corev1.Pod, options Options) *Drain {
	waiting := earlier(WaitingDrain(pod, options), WaitingDeletion(pod, options))
	return earlier(waiting, ageLimit(pod, podstatus.Condition(pod, ConditionMaxHold), options))
}

// WaitingDrain is DrainOf for refused evictions alone.
func WaitingDrain(pod *corev1.Pod, options Options) *Drain {
	c := podstatus.Condition(pod, ConditionDrain)
	if c == nil {
		return nil
	}
	since := c.LastTransitionTime.UTC()
	drain := &Drain{RequestedBy: c.Message, Since: since, Deadline: removalDeadline(pod, options, since)}
	if removal := podstatus.Condition(pod, ConditionRemoval); removal != nil && removal.LastProbeTime.Time.Before(drain.Deadline) {
		drain.Deadline = removal.LastProbeTime.UTC()
	}
	if returned(pod) {
		drain.Cause = CauseReturned
	}
	return drain
}

func earlier(a, b *Drain) *Drain {
	if a == nil || (b != nil && b.Deadline.Before(a.Deadline)) {
		return b
	}
	return a
}

// returned reports whether pod's drain has come back during the hold in which it was cancelled.
// ConditionCancelled goes when that hold ends.
func returned(pod *corev1.Pod) bool {
	drain := podstatus.Condition(pod, ConditionDrain)
	return drain != nil && drain.Reason == ReasonDrainReturned && podstatus.Condition(pod, ConditionCancelled) != nil
}

// Ending states the deadline. It is the message of ConditionWarned, and part of several Events.
func (d Drain) Ending() string {
	text := "the hold ends at " + Timestamp(d.Deadline)
	if d.Cause == CauseReturned {
		text += ", even if the node is uncordoned"
	}
	return text
}

// StartDrain returns the condition for a first refused eviction. node is nil if it is gone.
func StartDrain(pod *corev1.Pod, node *corev1.Node, user string, now time.Time) corev1.PodCondition {
	start := metav1.NewTime(apitime.RoundUp(now))
	return corev1.PodCondition{
		Type: ConditionDrain, Status: corev1.ConditionTrue, Reason: drainReason(pod, node, now),
		Message: plaintext.Line(user, MaxUserName), LastTransitionTime: start, LastProbeTime: start,
	}
}

func drainReason(pod *corev1.Pod, node *corev1.Node, now time.Time) string {
	switch cancelled := podstatus.Condition(pod, ConditionCancelled); {
	case !Leaving(node):
		return ReasonEvictionRefused
	case cancelled != nil && now.Before(cancelled.LastProbeTime.Add(ReturnWindow)):
		return ReasonDrainReturned
	case node.Spec.Unschedulable:
		return ReasonNodeCordoned
	}
	return ReasonNodeLeaving
}

// AttemptDue reports whether an eviction of pod must be written down, which not every retry is worth.
func AttemptDue(pod *corev1.Pod, s settings.Holds, now time.Time) bool {
	drain := podstatus.Condition(pod, ConditionDrain)
	return drain == nil || now.Sub(drain.LastProbeTime.Time) >= attemptSpacing(s)
}

func attemptSpacing(s settings.Holds) time.Duration {
	return min(s.DrainAbandonedAfter/4, 30*time.Second)
}

// DrainReview says what becomes of a recorded drain.
type DrainReview struct {
	// Over says why the deadline is cancelled, or is empty.
	Over string
	// Remember is set with Over if the next drain of the node counts as this one's return.
	Remember bool
	// Reason is what ConditionDrain should now give.
	Reason string
	// AbandonedAt is when the drain is over unless another eviction is tried.
	AbandonedAt time.Time
}

// ReviewDrain judges a pod that has ConditionDrain. Silence counts only from watchedSince, because earlier
// attempts may have found no webhook to record them.
func ReviewDrain(pod *corev1.Pod, node *corev1.Node, s settings.Holds, watchedSince, now time.Time) DrainReview {
	drain := podstatus.Condition(pod, ConditionDrain)
	review := DrainReview{Reason: drain.Reason}
	if drain.Reason == ReasonEvictionRefused {
		review.Reason = drainReason(pod, node, now) // The cordon may have come after the first eviction.
	}

	silence, limit := s.DrainAbandonedAfter, fmt.Sprintf("holds.drainAbandonedAfter (%s)", s.DrainAbandonedAfter)
	switch {
	case returned(pod):
		silence, limit = ReturnWindow, "a day"
	case Leaving(node) && silence < leavingSilence:
		silence, limit = leavingSilence, duration.Format(leavingSilence)
	}
	lastAttempt := slices.MaxFunc([]time.Time{drain.LastProbeTime.Time, watchedSince}, time.Time.Compare)
	review.AbandonedAt = apitime.Deadline(lastAttempt, attemptSpacing(s)+silence)

	switch staying := !Leaving(node) && !returned(pod); {
	case staying && drain.Reason == ReasonNodeLeaving:
		review.Over = "node " + pod.Spec.NodeName + " is no longer being removed"
	case staying && drain.Reason != ReasonEvictionRefused:
		review.Over = "node " + pod.Spec.NodeName + " was uncordoned"
	case !now.Before(review.AbandonedAt):
		review.Over = "no eviction was tried for " + limit
	default:
		return review
	}
	review.Remember = review.Reason != ReasonEvictionRefused && !returned(pod) && InUse(pod)
	return review
}

// CancelledDrain returns the condition that remembers a cancelled drain.
func CancelledDrain(why string, now time.Time) corev1.PodCondition {
	at := metav1.NewTime(now)
	return corev1.PodCondition{
		Type: ConditionCancelled, Status: corev1.ConditionTrue, Reason: ReasonDrainCancelled, Message: why, LastTransitionTime: at, LastProbeTime: at,
	}
}

// InUse reports whether pod is recorded as held, or would be if its deadline had not passed.
func InUse(pod *corev1.Pod) bool {
	c := podstatus.Condition(pod, ConditionHeld)
	return c != nil && (c.Status == corev1.ConditionTrue || c.Reason == ReasonDeadline)
}

// Wanted reports whether a refused eviction or delete is recorded on pod.
func Wanted(pod *corev1.Pod) bool {
	return podstatus.Condition(pod, ConditionDrain) != nil || podstatus.Condition(pod, ConditionDelete) != nil
}
