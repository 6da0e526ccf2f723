package lifecycle

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/evict"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/machine"
)

// repeatWarning is how often an eviction is tried only to keep a pod's deadline from being cancelled. Each try
// risks evicting, before its turn, a pod whose hold ends at that moment.
const repeatWarning = time.Minute

// warnHeld warns the terminals of held pods whose turn may not come before they are deleted. Only a refused eviction
// does that, so a real one is tried once a dry run has been refused.
func (d drainer) warnHeld(ctx context.Context, p drainPass, pods []*corev1.Pod) {
	var warning errgroup.Group
	warning.SetLimit(evictionsAtOnce)
	for _, pod := range pods {
		if !podstatus.IsTrue(pod, hold.ConditionHeld) {
			continue
		}
		warning.Go(func() error {
			if drain := podstatus.Condition(pod, hold.ConditionDrain); drain != nil && p.Now.Sub(drain.LastProbeTime.Time) < repeatWarning {
				return d.giveNotice(ctx, pod, p)
			}
			if _, refused := errors.AsType[*evict.RefusedError](evict.DryRun(ctx, d.core, pod)); !refused {
				return nil
			}
			err := d.giveNotice(ctx, pod, p)
			_ = evict.Pod(ctx, d.core, pod, nil) // If the hold has ended just now, the pod may go.
			return err
		})
	}
	if err := warning.Wait(); err != nil {
		log.FromContext(ctx).Error(err, "Could not tell a held pod when it is deleted")
	}
}

// giveNotice tells an opted-in pod when it will be deleted regardless, so that its terminals are
// warned of that time and not of a later drain deadline.
func (d drainer) giveNotice(ctx context.Context, pod *corev1.Pod, p drainPass) error {
	if !hold.Enrolled(pod) {
		return nil
	}
	at := metav1.NewTime(p.DeleteAt(pod))
	patch := podstatus.NewPatch(pod).Unlocked()
	patch.SetCondition(corev1.PodCondition{
		Type: hold.ConditionRemoval, Status: corev1.ConditionTrue, Reason: machine.ReasonMachineTerminating, LastProbeTime: at, LastTransitionTime: metav1.NewTime(p.Now),
		Message: "The pod's Node is terminating, and the pod is deleted at " + hold.Timestamp(at.Time),
	})
	return patch.Apply(ctx, d.client)
}
