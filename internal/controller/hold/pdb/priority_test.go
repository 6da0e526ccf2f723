package pdb

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

func TestAPodWithASoundBudgetWaitsForThoseThatMayLackOne(t *testing.T) {
	recorded, unprotected := reconcile.Request{NamespacedName: client.ObjectKey{Name: "first"}}, reconcile.Request{NamespacedName: client.ObjectKey{Name: "second"}}
	h := budgetHandler{handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{recorded} })}
	ours := hold.Budget(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "first", UID: "uid"}}, 0)
	created := func(budget *policyv1.PodDisruptionBudget) func(requeue.Queue) {
		return func(q requeue.Queue) { h.Create(t.Context(), event.CreateEvent{Object: budget}, q) }
	}
	updated := func(change func(*policyv1.PodDisruptionBudget)) func(requeue.Queue) {
		now := ours.DeepCopy()
		now.ResourceVersion = "2"
		change(now)
		return func(q requeue.Queue) { h.Update(t.Context(), event.UpdateEvent{ObjectOld: ours, ObjectNew: now}, q) }
	}
	for name, c := range map[string]struct {
		send  func(requeue.Queue)
		waits bool
	}{
		"made by us":           {created(ours), true},
		"counted":              {updated(func(b *policyv1.PodDisruptionBudget) { b.Status.ExpectedPods = 1 }), true},
		"made by someone else": {created(&policyv1.PodDisruptionBudget{}), false},
		"overcounted":          {updated(func(b *policyv1.PodDisruptionBudget) { b.Status.ExpectedPods = 2 }), false},
		"edited":               {updated(func(b *policyv1.PodDisruptionBudget) { b.Generation++ }), false},
		"relabelled":           {updated(func(b *policyv1.PodDisruptionBudget) { b.Labels = nil }), false},
		"replaced":             {updated(func(b *policyv1.PodDisruptionBudget) { b.UID = "other" }), false},
		"disowned":             {updated(func(b *policyv1.PodDisruptionBudget) { b.OwnerReferences = nil }), false},
		"deleted":              {func(q requeue.Queue) { h.Delete(t.Context(), event.DeleteEvent{Object: ours}, q) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			queue := priorityqueue.New[reconcile.Request]("")
			defer queue.ShutDown()
			c.send(queue)
			queue.Add(unprotected)
			assert.Equal(t, 2, queue.Len())
			next, _ := queue.Get()
			assert.Equal(t, c.waits, next == unprotected)
		})
	}
}
