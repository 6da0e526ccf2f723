package reaper

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

// remove deletes an object that every matching policy finds due, unless it is held, a policy has no free slot,
// or a live read of the policies, the object or its Lease shows a change.
func (r *objectReconciler) remove(ctx context.Context, s *subject) (retryAfter time.Duration, blocker string, err error) {
	held, err := r.Held(ctx, s.ref.Kind.Value(), s.ref.NamespacedName)
	if err != nil {
		return 0, "", fmt.Errorf("check for holds: %w", err)
	}
	if held != "" {
		return holdRetry, held, nil
	}
	// A policy that was edited or added a moment ago is not in the cache yet.
	if err := r.collectOpinions(ctx, s, r.live); err != nil {
		return slotRetry, "", err
	}
	if next, blocker := decide(s.opinions, true); next != remove {
		return slotRetry, blocker, nil
	}

	deleted := false
	defer func() {
		for _, o := range s.opinions {
			if !deleted {
				o.run.index.returnSlot(s.ref.NamespacedName)
			}
		}
	}()
	uid, version := s.obj.GetUID(), s.obj.GetResourceVersion()
	for _, o := range s.opinions {
		if !o.run.index.takeSlot(s.ref.NamespacedName, uid) {
			return slotRetry, "", nil
		}
		if due, err := o.run.stillDue(ctx, s.ref, version); err != nil || !due {
			return slotRetry, "", err
		}
	}

	run, verdict := s.opinions[0].run, s.opinions[0].verdict
	err = run.write(s.ref.Namespace, func(objects dynamic.ResourceInterface) error {
		return objects.Delete(ctx, s.ref.Name, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: &uid, ResourceVersion: &version},
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	})
	if deleted = err == nil; apierrors.IsNotFound(err) {
		return 0, "", nil
	}
	if err != nil {
		return 0, "", fmt.Errorf("delete it: %w", err)
	}
	deletions.WithLabelValues(run.policy.Name).Inc()
	cause := verdict.Explain(run.source.Names[verdict.Signal])
	r.recorder.Record(ctx, run.policy, reapedEvent(s.obj, run.kind.Name, cache.ObjectName(s.ref.NamespacedName).String(), cause))
	return 0, "", nil
}
