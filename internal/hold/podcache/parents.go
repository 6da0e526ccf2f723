package podcache

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// ParentResources has the resource of each kind that passes its label and options on to pods.
var ParentResources = map[string]schema.GroupVersionResource{
	hold.KindStatefulSet: appsv1.SchemeGroupVersion.WithResource("statefulsets"),
	hold.KindDeployment:  appsv1.SchemeGroupVersion.WithResource("deployments"),
	hold.KindDaemonSet:   appsv1.SchemeGroupVersion.WithResource("daemonsets"),
	hold.KindNamespace:   corev1.SchemeGroupVersion.WithResource("namespaces"),
}

// ParentKey names a workload, or a Namespace by its Name alone.
type ParentKey struct {
	Kind string
	types.NamespacedName
}

// WorkloadKey names the workload of pod. Its Kind is empty if there is none.
func WorkloadKey(pod metav1.Object) ParentKey {
	workload := hold.WorkloadOf(pod)
	return ParentKey{workload.Kind, types.NamespacedName{Namespace: pod.GetNamespace(), Name: workload.Name}}
}

// NamespaceKey names a Namespace.
func NamespaceKey(name string) ParentKey {
	return ParentKey{hold.KindNamespace, types.NamespacedName{Name: name}}
}

func parentMetadata(kind string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ParentResources[kind].GroupVersion().String(), Kind: kind}}
}

// newParentInformer keeps only the objects that say something about holds. No selector can match an
// annotation, so the others are dropped as they arrive, and memory does not grow with them.
func newParentInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	whole := toolscache.ToListerWatcherWithContext(source)
	// passed has the UID of each existing object that has ever been let through, and so may be in the store.
	var passed sync.Map
	silent := func(obj metav1.PartialObjectMetadata) bool {
		if !hold.Configures(&obj) {
			return true
		}
		passed.Store(obj.UID, true)
		return false
	}
	return trimmingInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			page, err := whole.ListWithContext(ctx, options)
			if list, ok := page.(*metav1.PartialObjectMetadataList); ok && err == nil {
				list.Items = slices.Clone(slices.DeleteFunc(list.Items, silent))
			}
			return page, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			changes, err := whole.WatchWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(changes, func(change watch.Event) (watch.Event, bool) {
				obj, ok := change.Object.(*metav1.PartialObjectMetadata)
				if !ok || change.Type == watch.Bookmark {
					return change, true
				}
				if change.Type == watch.Deleted {
					defer passed.Delete(obj.UID)
				}
				if !silent(*obj) {
					return change, true
				}
				_, stored := passed.Load(obj.UID)
				return watch.Event{Type: watch.Deleted, Object: obj}, stored && change.Type != watch.Added
			}), nil
		},
	}, kind, resync, indexers)
}

// readParent returns an object's metadata. That is nil if there is none, or its kind is not watched.
type readParent func(context.Context, ParentKey) (*metav1.ObjectMeta, error)

// LiveParent reads an object's metadata from the API server. It returns nil if there is none, or its kind is not watched.
func (c *Cache) LiveParent(ctx context.Context, key ParentKey) (*metav1.ObjectMeta, error) {
	if c.parents[key.Kind] == nil {
		return nil, nil
	}
	obj := parentMetadata(key.Kind)
	if err := c.live.Get(ctx, key.NamespacedName, obj); err != nil {
		if client.IgnoreNotFound(err) == nil {
			return nil, nil
		}
		return nil, fmt.Errorf("get %s %s: %w", key.Kind, key.Name, err)
	}
	return &obj.ObjectMeta, nil
}

func (c *Cache) cachedParent(ctx context.Context, key ParentKey) (*metav1.ObjectMeta, error) {
	if c.parents[key.Kind] == nil {
		return nil, nil
	}
	obj, err := c.parents[key.Kind].get(ctx, key.NamespacedName)
	if obj == nil {
		return nil, err
	}
	return &obj.ObjectMeta, nil
}

// Parents returns the objects of a kind that say something about holds.
func (c *Cache) Parents(kind string) []*metav1.PartialObjectMetadata { return c.parents[kind].all() }

// ParentKinds returns the kinds that are watched.
func (c *Cache) ParentKinds() []string { return slices.Sorted(maps.Keys(c.parents)) }

func (c *Cache) parentsOf(ctx context.Context, pod *corev1.Pod, read readParent) (parents hold.Parents, err error) {
	if parents.Workload, err = read(ctx, WorkloadKey(pod)); err != nil {
		return parents, err
	}
	parents.Namespace, err = read(ctx, NamespaceKey(pod.Namespace))
	if node := c.node(ctx, pod); node != nil {
		parents.Node, parents.NodeSignals = &node.ObjectMeta, hold.NodeSignalHold(node)
	}
	return parents, err
}
