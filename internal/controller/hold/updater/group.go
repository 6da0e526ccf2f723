package updater

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold/rollout"
)

// queuedRetry is how often a set looks in the cache whether its turn in its group has come.
const queuedRetry = time.Second

// readSet returns a set as it is now, with its pods. The set is nil if it is gone.
type readSet func(context.Context, *appsv1.StatefulSet) (*appsv1.StatefulSet, []corev1.Pod, error)

func (r *Reconciler) readCached(_ context.Context, set *appsv1.StatefulSet) (*appsv1.StatefulSet, []corev1.Pod, error) {
	return set, r.cache.PodsOf(client.ObjectKeyFromObject(set)), nil
}

func (r *Reconciler) readLive(ctx context.Context, cached *appsv1.StatefulSet) (*appsv1.StatefulSet, []corev1.Pod, error) {
	set, err := r.cache.LiveSet(ctx, client.ObjectKeyFromObject(cached))
	if err != nil || set == nil {
		return nil, nil, err
	}
	pods, err := r.cache.LivePodsOf(ctx, set)
	return set, pods, err
}

// inGroup withholds plan's step unless it is set's turn.
func (r *Reconciler) inGroup(ctx context.Context, set *appsv1.StatefulSet, plan rollout.Plan, read readSet, now time.Time) (rollout.Plan, error) {
	if plan.Options.Group == "" || plan.Outdated == 0 {
		return plan, nil
	}
	sets, err := r.cache.SetsIn(ctx, set.Namespace)
	if err != nil {
		return plan, err
	}
	siblings := map[string]rollout.Plan{}
	for _, cached := range rollout.Siblings(set, sets) {
		sibling, pods, err := read(ctx, cached)
		if err != nil {
			return plan, err
		}
		if sibling != nil {
			siblings[sibling.Name] = rollout.Next(sibling, pods, rollout.NothingBlocked, now)
		}
	}
	return plan.InGroup(set.Name, siblings), nil
}
