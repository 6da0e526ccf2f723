package pdb

import (
	"context"
	"maps"

	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/hold/podwatch"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/watchers"
)

// protectedPriority queues a pod that has its budget, and lacks only its conditions, behind every pod that
// may lack a budget. Patching a pod costs the API server three times as much, and protects nothing.
const protectedPriority = -1

// budgetHandler gives protectedPriority to the events that follow each budget we make: its creation, and
// Kubernetes' first count of its pods. An event that may have weakened a budget keeps the normal priority.
type budgetHandler struct{ handler.EventHandler }

func (h budgetHandler) Create(ctx context.Context, e event.CreateEvent, queue requeue.Queue) {
	if hold.BudgetOwner(e.Object.(*policyv1.PodDisruptionBudget)) != nil {
		queue = behindUnprotected(queue)
	}
	h.EventHandler.Create(ctx, e, queue)
}

func (h budgetHandler) Update(ctx context.Context, e event.UpdateEvent, queue requeue.Queue) {
	before, now := e.ObjectOld.(*policyv1.PodDisruptionBudget), e.ObjectNew.(*policyv1.PodDisruptionBudget)
	edited := before.UID != now.UID || before.Generation != now.Generation || !maps.Equal(before.Labels, now.Labels)
	if hold.BudgetOwner(now) != nil && !edited && !overcounts(*now) {
		queue = behindUnprotected(queue)
	}
	h.EventHandler.Update(ctx, e, queue)
}

func behindUnprotected(queue requeue.Queue) requeue.Queue {
	if ranked, ok := queue.(priorityqueue.PriorityQueue[reconcile.Request]); ok {
		return protectedQueue{ranked}
	}
	return queue
}

type protectedQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
}

func (q protectedQueue) Add(request reconcile.Request) {
	q.AddWithOpts(priorityqueue.AddOpts{Priority: new(protectedPriority)}, request)
}

// inUseFirst leaves the observations of unused pods to a backlog. After a start there is one for every pod, and a login
// must not wait behind them.
func inUseFirst(watcher *podwatch.Watcher) handler.TypedEventHandler[*podcache.Record, reconcile.Request] {
	var backlog podcache.Backlog
	return handler.TypedFuncs[*podcache.Record, reconcile.Request]{
		GenericFunc: func(_ context.Context, e event.TypedGenericEvent[*podcache.Record], queue requeue.Queue) {
			switch record, seen, known := watcher.Lookup(e.Object.Key()); {
			case !known: // Whatever took the pod off the list has brought it here already.
			case seen.Last != watchers.Present && !record.Marked():
				backlog.Add(queue, record)
			default:
				queue.Add(record.Key())
			}
		},
	}
}
