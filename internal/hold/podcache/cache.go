package podcache

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

// Cache answers from its informers unless a method says otherwise. What it returns shares memory with
// them and must not be changed.
type Cache struct {
	records    *Store[*Record]
	changes    podChanges
	budgets    *Store[*policyv1.PodDisruptionBudget]
	parents    map[string]*Store[*metav1.PartialObjectMetadata] // by kind
	main, side cache.Cache
	apps       *trackerclient.Client
	live       client.Reader
	settings   *settings.Store
	trackers   *nodeTrackers        // nil unless watched
	nodes      *Store[*corev1.Node] // nil unless watched
	namespaces []string
}

// Settings returns the operator's settings.
func (c *Cache) Settings() *settings.Store { return c.settings }

// Namespaces returns the namespaces that are watched, or none if all are.
func (c *Cache) Namespaces() []string { return c.namespaces }

// Watches reports whether the pods of a namespace are watched.
func (c *Cache) Watches(namespace string) bool {
	return len(c.namespaces) == 0 || slices.Contains(c.namespaces, namespace)
}

// Pod returns a pod, or nil if it does not exist. A pod that lost its label looks deleted to the
// cache, so a miss is checked with the API server.
func (c *Cache) Pod(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	if pod, err := c.EnrolledPod(ctx, key); err != nil || pod != nil {
		return pod, err
	}
	return c.LivePod(ctx, key)
}

// LivePod reads a pod from the API server. It returns nil if there is none.
func (c *Cache) LivePod(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	return get[corev1.Pod](ctx, key, c.live)
}

// Set returns a StatefulSet that has a protect label of any value, or nil.
func (c *Cache) Set(ctx context.Context, key types.NamespacedName) (*appsv1.StatefulSet, error) {
	return get[appsv1.StatefulSet](ctx, key, c.main, c.side)
}

// LiveSet reads a StatefulSet from the API server. It returns nil if there is none.
func (c *Cache) LiveSet(ctx context.Context, key types.NamespacedName) (*appsv1.StatefulSet, error) {
	return get[appsv1.StatefulSet](ctx, key, c.live)
}

// Sets returns the StatefulSets that have a protect label. One with both labels appears twice.
func (c *Cache) Sets(ctx context.Context) ([]appsv1.StatefulSet, error) { return c.SetsIn(ctx, "") }

// SetsIn is Sets for one namespace.
func (c *Cache) SetsIn(ctx context.Context, namespace string) ([]appsv1.StatefulSet, error) {
	var sets []appsv1.StatefulSet
	for _, reader := range []cache.Cache{c.main, c.side} {
		var list appsv1.StatefulSetList
		if err := reader.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		sets = append(sets, list.Items...)
	}
	return sets, nil
}

// LivePodsOf lists the pods that set selects, enrolled or not, from the API server. Each page is trimmed
// before the next is read, since a pod may take a megabyte.
func (c *Cache) LivePodsOf(ctx context.Context, set *appsv1.StatefulSet) ([]corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("read the selector of StatefulSet %s: %w", set.Name, err)
	}
	var pods []corev1.Pod
	for next := ""; ; {
		var page corev1.PodList
		err := c.live.List(ctx, &page, client.InNamespace(set.Namespace), client.MatchingLabelsSelector{Selector: selector}, client.Limit(safePageSize), client.Continue(next))
		if err != nil {
			return nil, fmt.Errorf("list the pods of StatefulSet %s: %w", set.Name, err)
		}
		for i := range page.Items {
			trimPod(&page.Items[i])
		}
		if pods, next = append(pods, page.Items...), page.Continue; next == "" {
			return pods, nil
		}
	}
}

// Waiting returns the pods that have a protect label and are not enrolled.
func (c *Cache) Waiting(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	err := c.side.List(ctx, &list, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// BudgetIndexes returns the indexes that a store of budgets needs.
func BudgetIndexes() toolscache.Indexers {
	return toolscache.Indexers{indexByPod: indexBy(func(budget *policyv1.PodDisruptionBudget) string {
		if owner := hold.BudgetOwner(budget); owner != nil {
			return budget.Namespace + "/" + owner.Name
		}
		return budget.Namespace + "/" + foreign
	})}
}

// OwnBudgets returns our budgets for pods of that name, past or present.
func (c *Cache) OwnBudgets(ctx context.Context, pod types.NamespacedName) (budgets []policyv1.PodDisruptionBudget, err error) {
	if err := c.budgets.awaitSync(ctx); err != nil {
		return nil, err
	}
	for _, budget := range c.budgets.with(indexByPod, pod.String()) {
		budgets = append(budgets, *budget)
	}
	return budgets, nil
}

// ForeignBudgets returns the budgets in a namespace that are not ours.
func (c *Cache) ForeignBudgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	return c.OwnBudgets(ctx, types.NamespacedName{Namespace: namespace, Name: foreign})
}

// get returns the object from the first reader that has it, or nil.
func get[T any, P interface {
	*T
	client.Object
}](ctx context.Context, key types.NamespacedName, readers ...client.Reader) (*T, error) {
	for _, reader := range readers {
		obj := new(T)
		err := reader.Get(ctx, key, P(obj), client.UnsafeDisableDeepCopy)
		if err == nil {
			return obj, nil
		}
		if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("get %T %s: %w", obj, key, err)
		}
	}
	return nil, nil
}
