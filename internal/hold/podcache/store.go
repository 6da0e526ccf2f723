package podcache

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Store reads the informers of one kind directly. A controller-runtime cache returns only the type that it watches,
// and its copies, reflection and errors would be most of what a probe costs.
type Store[T any] struct {
	informer cache.Informer
	// indexers has one for each watched namespace, or one for all.
	indexers []toolscache.Indexer
}

// StoreIn reads an indexer that someone else fills. It is no source of events.
func StoreIn[T any](indexer toolscache.Indexer) *Store[T] {
	return &Store[T]{indexers: []toolscache.Indexer{indexer}}
}

// watched says what a Store has.
type watched struct {
	kind       client.Object
	namespaces []string
	options    cache.ByObject
	informer   informerFunc
	indexes    toolscache.Indexers
}

func watchStore[T any](ctx context.Context, mgr manager.Manager, w watched) (*Store[T], error) {
	s := &Store[T]{}
	added, err := addCache(ctx, mgr, w.namespaces, func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, _ toolscache.Indexers) toolscache.SharedIndexInformer {
		informer := w.informer(source, kind, resync, maps.Clone(w.indexes))
		s.indexers = append(s.indexers, informer.GetIndexer())
		return informer
	}, map[client.Object]cache.ByObject{w.kind: w.options})
	if err == nil {
		s.informer, err = added.GetInformer(ctx, w.kind)
	}
	return s, err
}

// indexBy leaves out the objects whose value is empty.
func indexBy[T any](value func(T) string) toolscache.IndexFunc {
	return func(obj any) ([]string, error) {
		if v := value(obj.(T)); v != "" {
			return []string{v}, nil
		}
		return nil, nil
	}
}

// awaitSync waits for the first list, since the webhooks start before that.
func (s *Store[T]) awaitSync(ctx context.Context) error {
	if s.informer != nil && !s.informer.HasSynced() && !toolscache.WaitForCacheSync(ctx.Done(), s.informer.HasSynced) {
		return fmt.Errorf("wait for the cache to sync: %w", ctx.Err())
	}
	return nil
}

// get returns the zero value if there is no such object.
func (s *Store[T]) get(ctx context.Context, key types.NamespacedName) (none T, err error) {
	if err := s.awaitSync(ctx); err != nil {
		return none, err
	}
	name := toolscache.NamespacedNameAsObjectName(key).String()
	for _, indexer := range s.indexers {
		if obj, found, _ := indexer.GetByKey(name); found { // A store in memory has no errors.
			return obj.(T), nil
		}
	}
	return none, nil
}

func (s *Store[T]) all() []T { return s.collect(toolscache.Indexer.List) }

// with returns the objects that have a value in an index.
func (s *Store[T]) with(index, value string) []T {
	return s.collect(func(indexer toolscache.Indexer) []any {
		found, _ := indexer.ByIndex(index, value) // It fails only for an index that does not exist.
		return found
	})
}

func (s *Store[T]) collect(read func(toolscache.Indexer) []any) (objects []T) {
	for _, indexer := range s.indexers {
		stored := read(indexer)
		objects = slices.Grow(objects, len(stored))
		for _, obj := range stored {
			objects = append(objects, obj.(T))
		}
	}
	return objects
}

// events reports changes to the objects, as an E.
func events[E, T any](s *Store[T], h handler.TypedEventHandler[E, reconcile.Request], only ...predicate.TypedPredicate[E]) source.Source {
	return &source.TypedInformer[E, reconcile.Request]{Informer: s.informer, Handler: h, Predicates: only}
}
