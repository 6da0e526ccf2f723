package webhook

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// recordAttempt starts the deadline of a held pod, or notes that its drain is still trying. That goes
// on after the hold has ended: something else may block the eviction, and the deadline must not start over.
func (e *Eviction) recordAttempt(ctx context.Context, f hold.Facts, held bool, user string) (*hold.Drain, error) {
	drain := hold.DrainOf(f.Pod, f.Options)
	now := e.Clock.Now() // The probe may have taken seconds, which must not shorten the deadline.
	err := patchPod(ctx, e.Client, e.Cache, f.Pod, func(pod *corev1.Pod, patch *podstatus.Patch) error {
		drain = hold.DrainOf(pod, f.Options)
		recorded := podstatus.Condition(pod, hold.ConditionDrain)
		switch {
		case recorded == nil && held:
			cordoned, err := e.Cache.Cordoned(ctx, pod)
			if err != nil {
				return err
			}
			started := hold.StartDrain(user, cordoned, now)
			patch.SetCondition(started)
			after := pod.DeepCopy()
			after.Status.Conditions = append(after.Status.Conditions, started)
			drain = hold.DrainOf(after, f.Options)
		case recorded != nil && now.Sub(recorded.LastProbeTime.Time) >= hold.AttemptSpacing(f.Options.Holds):
			again := *recorded
			again.LastProbeTime = metav1.NewTime(now)
			patch.SetCondition(again)
		}
		return nil
	})
	return drain, err
}

// patchPod applies what edit asks for, reading the pod again whenever another writer got there first.
// It does nothing once the pod is gone or replaced.
func patchPod(ctx context.Context, c client.Client, pods *podcache.Cache, pod *corev1.Pod, edit func(*corev1.Pod, *podstatus.Patch) error) error {
	key, uid := client.ObjectKeyFromObject(pod), pod.UID
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if pod == nil {
			if pod, err = pods.LivePod(ctx, key); err != nil || pod == nil || pod.UID != uid {
				return err
			}
		}
		current := pod
		pod = nil
		patch := podstatus.NewPatch(current)
		if err := edit(current, patch); err != nil {
			return err
		}
		return patch.Apply(ctx, c)
	}))
}
