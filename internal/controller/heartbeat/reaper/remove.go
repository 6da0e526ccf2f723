package reaper

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/kube/events"
)

// remove deletes an object that every matching policy finds due, unless a last live look says otherwise.
func (r *objectReconciler) remove(ctx context.Context, s *subject) (result reconcile.Result, blocker string, err error) {
	again := reconcile.Result{RequeueAfter: slotRetry}
	held, err := r.Held(ctx, s.ref.Kind.Value(), s.ref.NamespacedName)
	if err != nil {
		return result, "", fmt.Errorf("check for holds: %w", err)
	}
	if held != "" {
		return reconcile.Result{RequeueAfter: holdRetry}, held, nil
	}
	// A policy that was edited or added a moment ago is not in the cache yet.
	if err := r.consult(ctx, s, r.live); err != nil {
		return again, "", err
	}
	if next, blocker := decide(s.opinions, true); next != remove {
		return again, blocker, nil
	}

	deleted := false
	defer func() {
		for _, run := range s.runs {
			if !deleted {
				run.unclaim(s.ref.NamespacedName)
			}
		}
	}()
	uid, version := s.obj.GetUID(), s.obj.GetResourceVersion()
	for _, run := range s.runs {
		if !run.claim(s.ref.NamespacedName, uid) {
			return again, "", nil
		}
		if due, err := run.stillDue(ctx, s.ref, version); err != nil || !due {
			return again, "", err
		}
	}

	run := s.runs[0]
	err = run.write(s.ref.Namespace, func(objects dynamic.ResourceInterface) error {
		return objects.Delete(ctx, s.ref.Name, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: &uid, ResourceVersion: &version},
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	})
	if deleted = err == nil; apierrors.IsNotFound(err) {
		return result, "", nil
	}
	if err != nil {
		return result, "", fmt.Errorf("delete it: %w", err)
	}
	deletions.WithLabelValues(run.policy.Name).Inc()
	verdict := s.opinions[0].verdict
	r.board.Post(ctx, run.policy, events.Notice{Reason: "Reaped", Related: s.obj, Message: fmt.Sprintf(
		"Deleted %s %s: %s", run.kind.Name, displayName(s.ref.NamespacedName), verdict.Explain(run.source.Names[verdict.Signal]))})
	return result, "", nil
}
