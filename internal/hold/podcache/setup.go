// Package podcache knows which pods have opted in, and caches only those.
//
// A label selector cannot say "or", and a pod may opt in through its workload or Namespace. So pods are first
// enrolled, by giving them hold.LabelPodUID, and are then cached as a Record each. The manager's cache has the
// StatefulSets with our label, and a side cache those with login-protector's and the pods that await enrolment. Of
// workloads and Namespaces, the metadata of those that carry our label or options is kept.
package podcache

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

const (
	indexByPod = "pod"
	// foreign is the index value of budgets that are not ours. No pod can have this name.
	foreign = "*"
)

// CacheOptions returns the options that the manager's cache must have to watch namespaces, or all.
func CacheOptions(namespaces []string) cache.Options {
	return cache.Options{
		DefaultNamespaces: only(namespaces),
		// A read of any other kind would silently start a cluster-wide informer.
		ReaderFailOnMissingInformer: true,
		NewInformer:                 newInformer,
		DefaultTransform:            cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.StatefulSet{}: {Label: selector(hold.LabelProtect), Transform: trim},
		},
	}
}

// Caches are those that a Cache reads.
type Caches struct {
	Records *Store[*Record]
	Budgets *Store[*policyv1.PodDisruptionBudget]
	// Parents has a store for some keys of ParentResources.
	Parents    map[string]*Store[*metav1.PartialObjectMetadata]
	Main, Side cache.Cache
}

// New adds the other caches to mgr. They run on every replica. parentKinds are the keys of ParentResources that we may watch.
func New(ctx context.Context, mgr manager.Manager, store *settings.Store, namespaces, parentKinds []string) (_ *Cache, err error) {
	caches := Caches{Main: mgr.GetCache(), Parents: map[string]*Store[*metav1.PartialObjectMetadata]{}}
	if _, err := caches.Main.GetInformer(ctx, &appsv1.StatefulSet{}); err != nil {
		return nil, fmt.Errorf("watch StatefulSets: %w", err)
	}
	if caches.Records, err = watchRecords(ctx, mgr, namespaces); err != nil {
		return nil, err
	}
	// Any budget may overlap a hold, so all are kept, cut down to their selectors.
	if caches.Budgets, err = watchStore[*policyv1.PodDisruptionBudget](ctx, mgr, watched{
		kind: &policyv1.PodDisruptionBudget{}, namespaces: namespaces, options: cache.ByObject{Transform: trim}, informer: trimmingInformer, indexes: BudgetIndexes(),
	}); err != nil {
		return nil, err
	}
	for _, kind := range parentKinds {
		if caches.Parents[kind], err = watchStore[*metav1.PartialObjectMetadata](ctx, mgr, watched{
			kind: parentMetadata(kind), namespaces: namespaces, options: cache.ByObject{Transform: trim}, informer: newParentInformer,
		}); err != nil {
			return nil, err
		}
	}
	if caches.Side, err = addCache(ctx, mgr, namespaces, newInformer, map[client.Object]cache.ByObject{
		podMetadata():         {Label: selector(hold.LabelProtect + ",!" + hold.LabelPodUID), Transform: trim},
		&appsv1.StatefulSet{}: {Label: selector(hold.LegacyLabelProtect), Transform: trim},
	}); err != nil {
		return nil, err
	}
	c := FromCaches(caches, mgr.GetAPIReader(), store, namespaces)
	_, err = c.records.informer.AddEventHandler(&c.changes)
	return c, err
}

// FromCaches is New for caches that already exist.
func FromCaches(caches Caches, live client.Reader, store *settings.Store, namespaces []string) *Cache {
	return &Cache{
		records: caches.Records, budgets: caches.Budgets, parents: caches.Parents, main: caches.Main, side: caches.Side,
		live: live, settings: store, namespaces: namespaces, apps: trackerclient.New(nil),
	}
}

type informerFunc = func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer

func addCache(ctx context.Context, mgr manager.Manager, namespaces []string, informer informerFunc, kinds map[client.Object]cache.ByObject) (cache.Cache, error) {
	c, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		ReaderFailOnMissingInformer: true,
		NewInformer:                 informer,
		ByObject:                    kinds,
		DefaultNamespaces:           only(namespaces),
	})
	if err != nil {
		return nil, err
	}
	for kind := range kinds {
		if _, err := c.GetInformer(ctx, kind); err != nil {
			return nil, fmt.Errorf("watch %T: %w", kind, err)
		}
	}
	return c, mgr.Add(startedFirst{c})
}

func only(namespaces []string) map[string]cache.Config {
	if len(namespaces) == 0 {
		return nil
	}
	configs := map[string]cache.Config{}
	for _, namespace := range namespaces {
		configs[namespace] = cache.Config{}
	}
	return configs
}

// startedFirst makes the manager sync a cache before anything that reads it starts.
type startedFirst struct{ cache.Cache }

func (c startedFirst) GetCache() cache.Cache { return c.Cache }

func podMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}
}

// selector parses a constant.
func selector(s string) labels.Selector {
	parsed, err := labels.Parse(s)
	if err != nil {
		panic(err)
	}
	return parsed
}
