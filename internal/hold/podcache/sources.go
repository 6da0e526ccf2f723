package podcache

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// SetSource reports changes to StatefulSets with either protect label.
func (c *Cache) SetSource(h handler.EventHandler) source.Source {
	return source.Func(func(ctx context.Context, queue requeue.Queue) error {
		// Both caches were synced before any controller started.
		for _, informers := range []cache.Cache{c.main, c.side} {
			informer, err := informers.GetInformer(ctx, &appsv1.StatefulSet{})
			if err != nil {
				return err
			}
			if err := (&source.Informer{Informer: informer, Handler: h}).Start(ctx, queue); err != nil {
				return err
			}
		}
		return nil
	})
}

// ParentSource reports each change to what a workload or a Namespace of that kind says about holds.
func (c *Cache) ParentSource(kind string, h handler.EventHandler) source.Source {
	changed := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() || predicate.LabelChangedPredicate{}.Update(e) || predicate.AnnotationChangedPredicate{}.Update(e)
	}}
	return source.Kind[client.Object](c.parents, parentMetadata(kind), h, changed)
}

// WatchParents has a controller of pods reconcile those whose workload, Namespace, Node or settings have changed.
func (c *Cache) WatchParents(b *builder.Builder) *builder.Builder {
	for _, kind := range c.parentKinds {
		b = b.WatchesRawSource(c.ParentSource(kind, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, parent client.Object) []reconcile.Request {
			pods, err := c.PodsUnder(ctx, ParentKey{kind, client.ObjectKeyFromObject(parent)})
			if err != nil {
				log.FromContext(ctx).Error(err, "Could not find the pods of a "+kind)
			}
			return requeue.Requests(pods)
		})))
	}
	return b.WatchesRawSource(c.NodeSource()).
		WatchesRawSource(settings.Source(c.settings, func(ctx context.Context) ([]corev1.Pod, error) { return c.Pods(ctx, "") }))
}

// WaitingSource reports pods that have a protect label and are not enrolled.
func (c *Cache) WaitingSource() source.Source {
	return source.Kind[client.Object](c.side, podMetadata(), &handler.EnqueueRequestForObject{})
}
