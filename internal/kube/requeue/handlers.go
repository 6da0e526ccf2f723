package requeue

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Queue is a controller's work queue.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Debounced enqueues what an object maps to after a delay, so that a burst of changes to many
// objects costs their parent one pass and one status write.
func Debounced[T client.Object](delay time.Duration, parents func(T) []reconcile.Request) handler.TypedEventHandler[T, reconcile.Request] {
	add := func(q Queue, objects ...T) {
		for _, obj := range objects {
			for _, request := range parents(obj) {
				q.AddAfter(request, delay)
			}
		}
	}
	return handler.TypedFuncs[T, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[T], q Queue) { add(q, e.Object) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[T], q Queue) { add(q, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[T], q Queue) { add(q, e.Object) },
	}
}

// Named returns the request for a cluster-scoped object.
func Named(_ context.Context, name string) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: name}}}
}

// Requests returns a request for each item.
func Requests[T any, P interface {
	*T
	client.Object
}](items []T) []reconcile.Request {
	requests := make([]reconcile.Request, len(items))
	for i := range items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(P(&items[i]))
	}
	return requests
}
