package podcache

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

const (
	indexByNamespace = "namespace"
	indexByWorkload  = "workload"
	indexByNode      = "node"
)

// Records has the enrolled pods. A controller-runtime cache can return only the type that it watches, so its
// informers' stores are read directly. There is one for each watched namespace, or one for all.
type Records struct {
	informer cache.Informer
	stores   []toolscache.Indexer
}

// RecordIndexers returns the indexes that a store of records needs.
func RecordIndexers() toolscache.Indexers {
	by := func(value func(*Record) string) toolscache.IndexFunc {
		return func(obj any) ([]string, error) {
			if v := value(obj.(*Record)); v != "" {
				return []string{v}, nil
			}
			return nil, nil
		}
	}
	return toolscache.Indexers{
		indexByNamespace: by((*Record).GetNamespace),
		indexByWorkload:  by(func(r *Record) string { return r.workload.Value() }),
		indexByNode:      by(func(r *Record) string { return r.node.Value() }),
	}
}

// RecordsIn reads a store that someone else fills. They are no source of events.
func RecordsIn(store toolscache.Indexer) *Records {
	return &Records{stores: []toolscache.Indexer{store}}
}

func watchRecords(ctx context.Context, mgr manager.Manager, namespaces []string) (*Records, error) {
	records := &Records{}
	watched, err := addCache(ctx, mgr, namespaces, func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, _ toolscache.Indexers) toolscache.SharedIndexInformer {
		informer := toolscache.NewSharedIndexInformer(inPages(source, toRecord), kind, resync, RecordIndexers())
		records.stores = append(records.stores, informer.GetIndexer())
		return informer
	}, map[client.Object]cache.ByObject{&corev1.Pod{}: {Label: selector(hold.LabelPodUID), Transform: toRecord}})
	if err != nil {
		return nil, err
	}
	if records.informer, err = watched.GetInformer(ctx, &corev1.Pod{}); err != nil {
		return nil, fmt.Errorf("watch pods: %w", err)
	}
	return records, nil
}

func workloadIndex(key ParentKey) string {
	if key.Kind == "" {
		return ""
	}
	return key.Kind + "/" + key.NamespacedName.String()
}

// get waits for the first list, as a read of any other cache does.
func (s *Records) get(ctx context.Context, key types.NamespacedName) (*Record, error) {
	if s.informer != nil && !s.informer.HasSynced() && !toolscache.WaitForCacheSync(ctx.Done(), s.informer.HasSynced) {
		return nil, fmt.Errorf("get pod %s before the cache has synced: %w", key, ctx.Err())
	}
	for _, store := range s.stores {
		if obj, found, _ := store.GetByKey(key.String()); found { // A store in memory has no errors.
			return obj.(*Record), nil
		}
	}
	return nil, nil
}

// with returns the records that have a value in an index, or all if index is empty.
func (s *Records) with(index, value string) (records []*Record) {
	for _, store := range s.stores {
		var stored []any
		if index == "" {
			stored = store.List()
		} else {
			stored, _ = store.ByIndex(index, value) // It fails only for an index that does not exist.
		}
		records = slices.Grow(records, len(stored))
		for _, obj := range stored {
			records = append(records, obj.(*Record))
		}
	}
	return records
}

// Records returns the enrolled pods of a namespace, or of all if namespace is empty.
func (c *Cache) Records(namespace string) []*Record {
	if namespace == "" {
		return c.records.with("", "")
	}
	return c.records.with(indexByNamespace, namespace)
}

// RecordsUnder returns the enrolled pods of a workload or a Namespace.
func (c *Cache) RecordsUnder(key ParentKey) []*Record {
	if key.Kind == hold.KindNamespace {
		return c.records.with(indexByNamespace, key.Name)
	}
	return c.records.with(indexByWorkload, workloadIndex(key))
}

// PodsUnder is RecordsUnder, decoded.
func (c *Cache) PodsUnder(key ParentKey) []corev1.Pod {
	records := c.RecordsUnder(key)
	pods := make([]corev1.Pod, len(records))
	for i, record := range records {
		pods[i] = *record.Pod()
	}
	return pods
}

// PodsOf returns the enrolled pods of the StatefulSet with that name.
func (c *Cache) PodsOf(set types.NamespacedName) []corev1.Pod {
	return c.PodsUnder(ParentKey{hold.KindStatefulSet, set})
}

// Record returns an enrolled pod, or nil.
func (c *Cache) Record(ctx context.Context, key types.NamespacedName) (*Record, error) {
	return c.records.get(ctx, key)
}

// EnrolledPod is Record, decoded.
func (c *Cache) EnrolledPod(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	record, err := c.records.get(ctx, key)
	if record == nil {
		return nil, err
	}
	return record.Pod(), nil
}

// Probed returns the pods that the TTY watcher polls.
func (c *Cache) Probed() []*Record {
	if !c.settings.Get().Features.Holds {
		return nil
	}
	return slices.DeleteFunc(c.Records(""), func(r *Record) bool { return r.deleting })
}
