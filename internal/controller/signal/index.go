package signal

import (
	"context"
	"iter"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/signal"
)

// index follows the objects of all targets. Signals of one kind and namespace share a watch. It has no selector,
// since an object that has left a target still needs its effect undone.
type index struct {
	// follow starts a watch, and changed is told the name of each Signal that should look again.
	follow  func(kind kinds.Kind, namespace string, sink kinds.Sink) watch
	changed func(name string)

	mu     sync.Mutex
	tables map[tableKey]*table
}

// watch is a kinds.Feed.
type watch interface {
	Err() error
	Stop()
}

type tableKey struct {
	resource  schema.GroupVersionResource
	namespace string
}

func newIndex(ctx context.Context, c *kinds.Client, changed func(string)) *index {
	return &index{changed: changed, tables: map[tableKey]*table{}, follow: func(kind kinds.Kind, namespace string, sink kinds.Sink) watch {
		return c.Follow(ctx, kind, []string{namespace}, "", sink)
	}}
}

// view is the part of the index that one plan needs. It must be closed.
type view struct {
	index  *index
	plan   *signal.Plan
	tables []*table
}

func (x *index) open(kind kinds.Kind, plan *signal.Plan) *view {
	x.mu.Lock()
	defer x.mu.Unlock()
	v := &view{index: x, plan: plan}
	// In order, since decide locks them all.
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(kinds.OrAll(plan.Target.Namespaces)))) {
		key := tableKey{kind.Resource, namespace}
		t := x.tables[key]
		if t == nil {
			t = &table{key: key, changed: x.changed, objects: map[types.NamespacedName]*signal.Object{}, plans: map[*signal.Plan]bool{}}
			x.tables[key], t.watch = t, x.follow(kind, namespace, t)
		}
		t.subscribe(plan, true)
		v.tables = append(v.tables, t)
	}
	return v
}

func (v *view) close() {
	var unused []*table
	v.index.mu.Lock()
	for _, t := range v.tables {
		if t.subscribe(v.plan, false) == 0 {
			delete(v.index.tables, t.key)
			unused = append(unused, t)
		}
	}
	v.index.mu.Unlock()
	for _, t := range unused {
		t.watch.Stop()
	}
}

// err is nil while no object can be missing from the view.
func (v *view) err() error {
	for _, t := range v.tables {
		if err := t.watch.Err(); err != nil {
			return err
		}
	}
	return nil
}

// decide holds the tables still, so that the breaker counts the same objects that it then lets through.
func (v *view) decide(selection *signal.Selection) signal.Decision {
	for _, t := range v.tables {
		t.mu.Lock()
		defer t.mu.Unlock()
	}
	return signal.Decide(v.plan, v.objects(), selection)
}

func (v *view) objects() iter.Seq2[types.NamespacedName, *signal.Object] {
	return func(yield func(types.NamespacedName, *signal.Object) bool) {
		for _, t := range v.tables {
			for key, o := range t.objects {
				if !yield(key, o) {
					return
				}
			}
		}
	}
}

// table has the objects of one kind in one namespace, or all. It is their watch's kinds.Sink.
type table struct {
	key     tableKey
	watch   watch
	changed func(name string)

	mu      sync.Mutex
	objects map[types.NamespacedName]*signal.Object
	plans   map[*signal.Plan]bool
	// synced is false during a list, at whose end every Signal looks anyway.
	synced bool
}

// subscribe returns how many plans are left.
func (t *table) subscribe(plan *signal.Plan, on bool) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if delete(t.plans, plan); on {
		t.plans[plan] = true
	}
	return len(t.plans)
}

func (t *table) Put(obj *unstructured.Unstructured) { t.set(kinds.KeyOf(obj), signal.Read(obj)) }

func (t *table) Remove(key types.NamespacedName) { t.set(key, nil) }

func (t *table) Synced() { t.setSynced(true) }

func (t *table) Broken(error) { t.setSynced(false) }

func (t *table) set(key types.NamespacedName, after *signal.Object) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.objects[key]
	switch {
	case after == nil:
		delete(t.objects, key)
	case before != nil && before.Equal(after):
		return
	default:
		t.objects[key] = after
	}
	for plan := range t.plans {
		if t.synced && plan.Concerns(key, before, after) {
			t.changed(plan.Name)
		}
	}
}

func (t *table) setSynced(synced bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.synced = synced
	for plan := range t.plans {
		t.changed(plan.Name)
	}
}
