package pdb

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
)

// departedFor is how long a deleted pod may wait in the queue. A later turn only costs a read.
const departedFor = time.Minute

// noteDeparture remembers the pods that left the cache while being deleted. Any other may only have lost our label.
func (r *Reconciler) noteDeparture(before, after *podcache.Record) {
	switch {
	case after != nil:
		r.departed.Delete(after.Key().NamespacedName)
	case before.Ending() && before.Pod().DeletionTimestamp != nil:
		r.departed.Set(before.Key().NamespacedName, true, departedFor)
	}
}

// pod returns nil for one that is gone. It does not ask the API server about a deleted pod that had no budget: where
// many pods come and go, logins would wait behind those reads.
func (r *Reconciler) pod(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	if _, departed := r.departed.Get(key); departed {
		if budgets, err := r.cache.OwnBudgets(ctx, key); err == nil && len(budgets) == 0 {
			return r.cache.EnrolledPod(ctx, key)
		}
	}
	return r.cache.Pod(ctx, key)
}
