package podcache

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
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
	return events[client.Object](c.parents[kind], h, changed)
}

// PodSource reports changes to enrolled pods.
func (c *Cache) PodSource(h handler.TypedEventHandler[*Record, reconcile.Request]) source.Source {
	return events(c.records, h)
}

// BudgetSource reports changes to any budget.
func (c *Cache) BudgetSource(h handler.EventHandler) source.Source { return events(c.budgets, h) }

// Chosen enqueues a pod if it is chosen before or after a change.
func Chosen(chosen func(*Record) bool) handler.TypedEventHandler[*Record, reconcile.Request] {
	return handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, record *Record) []reconcile.Request {
		return Requests([]*Record{record}, chosen)
	})
}

// Requests names the chosen records.
func Requests(records []*Record, chosen func(*Record) bool) (requests []reconcile.Request) {
	for _, record := range records {
		if chosen(record) {
			requests = append(requests, record.Key())
		}
	}
	return requests
}

// Watch has a controller reconcile a chosen pod when that changes, or its workload, Namespace, Node or settings do.
func (c *Cache) Watch(b *builder.Builder, chosen func(*Record) bool) *builder.Builder {
	for kind := range c.parents {
		b = b.WatchesRawSource(c.ParentSource(kind, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, parent client.Object) []reconcile.Request {
			return Requests(c.RecordsUnder(ParentKey{kind, client.ObjectKeyFromObject(parent)}), chosen)
		})))
	}
	return b.WatchesRawSource(c.PodSource(Chosen(chosen))).WatchesRawSource(c.nodeSource(chosen)).
		WatchesRawSource(source.Func(func(_ context.Context, queue requeue.Queue) error {
			c.settings.OnChange(func(_, _ settings.Settings) {
				for _, request := range Requests(c.Records(""), chosen) {
					queue.Add(request)
				}
			})
			return nil
		}))
}

// WaitingSource reports pods that have a protect label and are not enrolled.
func (c *Cache) WaitingSource(h handler.TypedEventHandler[*metav1.PartialObjectMetadata, reconcile.Request]) source.Source {
	return source.Kind(c.side, podMetadata(), h)
}
