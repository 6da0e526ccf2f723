package podcache

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/internal/settings"
)

// Queue is a controller's work queue.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// SetSource reports changes to StatefulSets with either protect label.
func (s *Scope) SetSource(h handler.EventHandler, predicates ...predicate.Predicate) source.Source {
	return source.Func(func(ctx context.Context, queue Queue) error {
		// Both caches were synced before any controller started.
		for _, c := range []cache.Cache{s.main, s.side} {
			informer, err := c.GetInformer(ctx, &appsv1.StatefulSet{})
			if err != nil {
				return err
			}
			if err := (&source.Informer{Informer: informer, Handler: h, Predicates: predicates}).Start(ctx, queue); err != nil {
				return err
			}
		}
		return nil
	})
}

// WaitingSource reports pods that have a protect label and are not enrolled.
func (s *Scope) WaitingSource() source.Source {
	return source.Kind[client.Object](s.side, podMetadata(), &handler.EnqueueRequestForObject{})
}

// SettingsSource enqueues everything that list returns whenever the settings change.
func SettingsSource[T any, P interface {
	*T
	client.Object
}](store *settings.Store, list func(context.Context) ([]T, error)) source.Source {
	return source.Func(func(ctx context.Context, queue Queue) error {
		store.OnChange(func(_, _ settings.Settings) {
			items, err := list(ctx)
			if err != nil {
				log.FromContext(ctx).Error(err, "Could not apply new settings to existing objects")
			}
			for _, request := range Requests[T, P](items) {
				queue.Add(request)
			}
		})
		return nil
	})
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
