package podcache

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// SetSource reports changes to StatefulSets with either protect label.
func (c *Cache) SetSource(h handler.EventHandler, predicates ...predicate.Predicate) source.Source {
	return source.Func(func(ctx context.Context, queue requeue.Queue) error {
		// Both caches were synced before any controller started.
		for _, informers := range []cache.Cache{c.main, c.side} {
			informer, err := informers.GetInformer(ctx, &appsv1.StatefulSet{})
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
func (c *Cache) WaitingSource() source.Source {
	return source.Kind[client.Object](c.side, podMetadata(), &handler.EnqueueRequestForObject{})
}
