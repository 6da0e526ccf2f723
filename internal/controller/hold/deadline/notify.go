package deadline

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/apps"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

const notifyRetry = 5 * time.Second

// dueNotice returns what pod's application has not been told, or nil, and until when that is worth retrying.
func dueNotice(pod *corev1.Pod, drain *hold.Drain, now time.Time) (*apps.Notice, time.Time) {
	notice := &apps.Notice{Event: apps.Started, Namespace: pod.Namespace, Pod: pod.Name}
	switch told := podstatus.Condition(pod, hold.ConditionNotified); {
	case told == nil && drain == nil, told != nil && drain != nil && told.LastProbeTime.Time.Equal(drain.Deadline.Truncate(time.Second)):
		return nil, time.Time{}
	case drain == nil:
		notice.Event = apps.Cancelled
		return notice, told.LastProbeTime.Time
	case told != nil:
		notice.Event = apps.Moved
	}
	notice.Cause, notice.RequestedBy, notice.Deadline = cmp.Or(drain.Cause, apps.CauseDrain), drain.RequestedBy, drain.Deadline
	notice.SecondsLeft = new(max(0, int(drain.Deadline.Sub(now).Seconds())))
	return notice, drain.Deadline
}

// notifyApp posts each change of the deadline to the pod, and returns when to try again, or zero. The post
// comes before its record, so a crash can repeat one but not lose it.
func (r *reconciler) notifyApp(ctx context.Context, pod *corev1.Pod, options hold.Options, now time.Time) (time.Time, error) {
	drain := hold.DrainOf(pod, options)
	notice, retryUntil := dueNotice(pod, drain, now)
	patch := podstatus.NewPatch(pod).Unlocked()
	if drain == nil || options.Notify.Port == 0 {
		patch.RemoveCondition(hold.ConditionNotified)
	}
	if notice == nil || options.Notify.Port == 0 {
		return time.Time{}, patch.Apply(ctx, r.client)
	}

	sending, cancel := context.WithTimeout(ctx, warnTimeout)
	defer cancel()
	if err := r.notify(sending, pod, options.Notify, *notice); err != nil {
		r.notifyRecorder.RecordOngoing(ctx, pod, hold.EventNotifyFailed(err))
		if now.Before(retryUntil) {
			return now.Add(notifyRetry), nil
		}
		return time.Time{}, patch.Apply(ctx, r.client)
	}
	r.notifyRecorder.Forget(client.ObjectKeyFromObject(pod))
	r.notifyRecorder.Record(ctx, pod, hold.EventNotified(notice.Event))
	if drain != nil {
		patch.SetCondition(corev1.PodCondition{
			Type: hold.ConditionNotified, Status: corev1.ConditionTrue, Reason: hold.ReasonNotified, Message: "the hold ends at " + hold.Timestamp(drain.Deadline),
			LastTransitionTime: metav1.NewTime(now), LastProbeTime: metav1.NewTime(drain.Deadline),
		})
	}
	return time.Time{}, patch.Apply(ctx, r.client)
}
