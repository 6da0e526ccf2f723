package hold

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/watchers"
)

// lateOptIn is the age from which a pod may have been used before we saw it.
const lateOptIn = time.Minute

// Activity is when someone last worked in a pod. The zero value means that we cannot tell.
type Activity struct {
	// Now is set while there is work.
	Now bool
	// IdleSince is when the last work was done. With Never, it is since when we have seen none.
	IdleSince time.Time
	Never     bool
}

// ActivityOf reads what is recorded on pod. A pod that has never been used carries no record, unless it opted in late.
func ActivityOf(pod *corev1.Pod) Activity {
	if !Enrolled(pod) || pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning || releaseOf(pod) != "" ||
		podstatus.Condition(pod, ConditionUnreachable) != nil {
		return Activity{}
	}
	return recordedActivity(pod)
}

func recordedActivity(pod *corev1.Pod) Activity {
	idle, held := podstatus.Condition(pod, ConditionIdle), podstatus.Condition(pod, ConditionHeld)
	switch {
	case idle != nil && idle.Status == corev1.ConditionUnknown:
		return Activity{}
	case idle != nil:
		return Activity{IdleSince: idle.LastProbeTime.UTC(), Never: idle.Reason == ReasonNeverUsed}
	case held == nil:
		return Activity{IdleSince: pod.CreationTimestamp.UTC(), Never: true}
	case held.Reason == ReasonIdle:
		return Activity{IdleSince: held.LastTransitionTime.UTC()}
	}
	return Activity{Now: InUse(pod) || held.Reason == ReasonReleasedOnce}
}

// SetWatchedSince notes, as a pod is enrolled, that nothing is known of its earlier life.
func SetWatchedSince(patch *podstatus.Patch, pod *corev1.Pod, now time.Time) {
	if !pod.CreationTimestamp.IsZero() && now.Sub(pod.CreationTimestamp.Time) >= lateOptIn {
		patch.SetCondition(idleCondition(Activity{IdleSince: now, Never: true}, now))
	}
}

// SetActivity records the end of work, in the patch that ends its hold.
func SetActivity(patch *podstatus.Patch, f Facts, v Verdict) {
	idle := podstatus.Condition(f.Pod, ConditionIdle)
	switch recorded := recordedActivity(f.Pod); {
	case v.active:
		patch.RemoveCondition(ConditionIdle)
	case v.Reason == ReasonReleased:
		// Nobody looks at a released pod, so what was recorded would be wrong once it is held again.
		patch.SetCondition(corev1.PodCondition{
			Type: ConditionIdle, Status: corev1.ConditionUnknown, Reason: ReasonReleased, Message: "a released pod is not watched", LastTransitionTime: metav1.NewTime(f.Now),
		})
	case idle != nil:
		if idle.Status == corev1.ConditionUnknown && f.Seen.State == watchers.Absent {
			patch.SetCondition(idleCondition(Activity{IdleSince: f.Now, Never: true}, f.Now))
		}
	case !recorded.IdleSince.IsZero():
		if OnRequest(v.Reason) || v.Reason == ReasonReleasedOnce || v.Reason == ReasonUnknown && podstatus.Condition(f.Pod, ConditionHeld) != nil {
			patch.SetCondition(idleCondition(recorded, f.Now)) // ConditionHeld is about to say something else.
		}
	case f.Seen.State == watchers.Absent:
		patch.SetCondition(idleCondition(Activity{IdleSince: lastActive(f)}, f.Now))
	}
}

// lastActive is now, unless each session that held the pod is still open and has only gone idle.
func lastActive(f Facts) (last time.Time) {
	for _, held := range reportedSessions(f.Pod) {
		i := slices.IndexFunc(f.Seen.Value, func(s watchers.Session) bool {
			return s.Kind == held.Kind && s.Terminal == held.Terminal && s.Since.Equal(held.Since)
		})
		if i < 0 || f.Seen.Value[i].LastActive.IsZero() || f.Seen.Value[i].LastActive.After(f.Now) {
			return f.Now
		}
		if at := f.Seen.Value[i].LastActive; at.After(last) {
			last = at
		}
	}
	if last.Before(f.Pod.CreationTimestamp.Time) {
		return f.Now // The pod made it up.
	}
	return cmp.Or(last, f.Now)
}

func idleCondition(a Activity, now time.Time) corev1.PodCondition {
	c := corev1.PodCondition{
		Type: ConditionIdle, Status: corev1.ConditionTrue, Reason: ReasonWorkEnded, Message: "last active at " + Timestamp(a.IdleSince),
		LastTransitionTime: metav1.NewTime(now), LastProbeTime: metav1.NewTime(a.IdleSince),
	}
	if a.Never {
		c.Reason, c.Message = ReasonNeverUsed, "no work has been seen since "+Timestamp(a.IdleSince)
	}
	return c
}
