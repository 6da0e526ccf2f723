package podcache

import (
	"context"
	"slices"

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

// PodSource enqueues what each change to a pod maps to. Of the pods that exist already, it maps those that are marked.
func (c *Cache) PodSource(requests func(*Record) []reconcile.Request) source.Source {
	return source.Func(func(_ context.Context, queue requeue.Queue) error {
		enqueue := func(record *Record) {
			for _, request := range requests(record) {
				queue.Add(request)
			}
		}
		c.onEitherVersion(enqueue)
		for _, record := range c.Records("") {
			if record.Marked() {
				enqueue(record)
			}
		}
		return nil
	})
}

func (c *Cache) onEitherVersion(listener func(*Record)) {
	c.OnPodChange(func(before, after *Record) {
		for _, record := range []*Record{before, after} {
			if record != nil {
				listener(record)
			}
		}
	})
}

// BudgetSource reports changes to any budget.
func (c *Cache) BudgetSource(h handler.EventHandler) source.Source { return events(c.budgets, h) }

// Requests names the chosen records.
func Requests(records []*Record, chosen func(*Record) bool) (requests []reconcile.Request) {
	for _, record := range records {
		if chosen(record) {
			requests = append(requests, record.Key())
		}
	}
	return requests
}

// Watch has a controller reconcile a chosen pod when that changes, or its workload, Namespace, Node or the settings do.
// At its start, it reconciles the pods for which first is true.
func (c *Cache) Watch(b *builder.Builder, first, chosen func(*Record) bool) *builder.Builder {
	return b.WatchesRawSource(c.nodeSource(chosen)).
		WatchesRawSource(source.Func(func(ctx context.Context, queue requeue.Queue) error {
			var backlog Backlog
			enqueue := func(records []*Record) {
				records = slices.DeleteFunc(records, func(record *Record) bool { return !chosen(record) })
				if len(records) > queueDepth {
					backlog.Add(queue, records...)
					return
				}
				for _, record := range records {
					queue.Add(record.Key())
				}
			}
			c.settings.OnChange(func(_, _ settings.Settings) { enqueue(c.Records("")) })
			c.onEitherVersion(func(record *Record) { enqueue([]*Record{record}) })
			err := c.OnParentChange(ctx, enqueue)
			// This comes last, so that no change falls between it and the others.
			backlog.Add(queue, slices.DeleteFunc(c.Records(""), func(record *Record) bool { return !first(record) })...)
			return err
		}))
}

// WaitingSource reports pods that have a protect label and are not enrolled.
func (c *Cache) WaitingSource(h handler.TypedEventHandler[*metav1.PartialObjectMetadata, reconcile.Request]) source.Source {
	return source.Kind(c.side, podMetadata(), h)
}
