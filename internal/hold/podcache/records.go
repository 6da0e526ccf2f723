package podcache

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

const (
	indexByNamespace = "namespace"
	indexByWorkload  = "workload"
	indexByNode      = "node"
)

// RecordIndexes returns the indexes that a store of records needs.
func RecordIndexes() toolscache.Indexers {
	return toolscache.Indexers{
		indexByNamespace: indexBy((*Record).GetNamespace),
		indexByWorkload:  indexBy(func(r *Record) string { return r.workload.Value() }),
		indexByNode:      indexBy(func(r *Record) string { return r.node.Value() }),
	}
}

func watchRecords(ctx context.Context, mgr manager.Manager, namespaces []string) (*Store[*Record], error) {
	return watchStore[*Record](ctx, mgr, watched{
		kind: &corev1.Pod{}, namespaces: namespaces, informer: newRecordInformer, indexes: RecordIndexes(),
		options: cache.ByObject{Label: selector(hold.LabelPodUID), Transform: toRecord},
	})
}

func newRecordInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexes toolscache.Indexers) toolscache.SharedIndexInformer {
	return toolscache.NewSharedIndexInformer(inPages(source, toRecord), kind, resync, indexes)
}

func workloadIndex(key ParentKey) string {
	if key.Kind == "" {
		return ""
	}
	return key.Kind + "/" + key.Namespace + "/" + key.Name
}

// Records returns the enrolled pods of a namespace, or of all if namespace is empty.
func (c *Cache) Records(namespace string) []*Record {
	if namespace == "" {
		return c.records.all()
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

// IsProbed reports whether Probed has a pod.
func (c *Cache) IsProbed(r *Record) bool { return !r.deleting && c.settings.Get().Features.Holds }
