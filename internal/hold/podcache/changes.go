package podcache

import (
	"context"
	"slices"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// podChanges passes one handler's events on. An informer replays its whole store to each handler that it gains,
// through a buffer that never shrinks.
type podChanges struct {
	mu        sync.Mutex
	listeners []func(before, after *Record)
}

func (p *podChanges) OnAdd(obj any, initial bool) {
	if !initial {
		p.tell(nil, obj.(*Record))
	}
}

func (p *podChanges) OnUpdate(before, after any) {
	// A list that follows a broken watch reports every pod.
	if b, a := before.(*Record), after.(*Record); b.GetResourceVersion() != a.GetResourceVersion() || b.GetUID() != a.GetUID() {
		p.tell(b, a)
	}
}

func (p *podChanges) OnDelete(obj any) {
	if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		obj = missed.Obj
	}
	if record, ok := obj.(*Record); ok {
		p.tell(record, nil)
	}
}

func (p *podChanges) tell(before, after *Record) {
	p.mu.Lock()
	listeners := slices.Clip(p.listeners)
	p.mu.Unlock()
	for _, listener := range listeners {
		listener(before, after)
	}
}

// OnPodChange calls listener with each later change to an enrolled pod. before is nil for a new pod, and after for one
// that is gone. It must not block.
func (c *Cache) OnPodChange(listener func(before, after *Record)) {
	c.changes.mu.Lock()
	defer c.changes.mu.Unlock()
	c.changes.listeners = append(c.changes.listeners, listener)
}

// OnParentChange calls listener with the pods of each workload or Namespace that later changes what it says about holds.
func (c *Cache) OnParentChange(ctx context.Context, listener func([]*Record)) error {
	for kind := range c.parents {
		under := func(parent client.Object) {
			listener(c.RecordsUnder(ParentKey{kind, client.ObjectKeyFromObject(parent)}))
		}
		if err := c.ParentSource(kind, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, _ requeue.Queue) {
				if !e.IsInInitialList {
					under(e.Object)
				}
			},
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ requeue.Queue) { under(e.ObjectNew) },
			DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ requeue.Queue) { under(e.Object) },
		}).Start(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}
