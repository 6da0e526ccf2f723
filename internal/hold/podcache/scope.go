package podcache

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// Scope answers from its caches unless a method says otherwise. What it returns shares memory with
// them and must not be changed.
type Scope struct {
	main, side cache.Cache
	live       client.Reader
	settings   *settings.Store
	trackers   *nodeTrackers // nil unless watched
	namespaces []string
}

// Settings returns the store that the scope goes by.
func (s *Scope) Settings() *settings.Store { return s.settings }

// Namespaces returns the namespaces that are watched, or none if all are.
func (s *Scope) Namespaces() []string { return s.namespaces }

// Membership is why a pod is, or is not, ours to manage.
type Membership struct {
	Managed bool
	// Set is the pod's StatefulSet if that has opted in.
	Set *appsv1.StatefulSet
}

// Membership looks pod's StatefulSet up in the caches.
func (s *Scope) Membership(ctx context.Context, pod metav1.Object) (Membership, error) {
	return s.membership(ctx, pod, s.main, s.side)
}

// ConfirmedMembership is Membership, but asks the API server before it says no. A set that swaps
// login-protector's label for ours is in neither cache for a moment, and that must not end a hold.
func (s *Scope) ConfirmedMembership(ctx context.Context, pod metav1.Object) (Membership, error) {
	if m, err := s.Membership(ctx, pod); err != nil || m.Managed {
		return m, err
	}
	return s.membership(ctx, pod, s.live)
}

func (s *Scope) membership(ctx context.Context, pod metav1.Object, readers ...client.Reader) (Membership, error) {
	if features := s.settings.Get().Features; !features.Holds && !features.Rollouts {
		return Membership{}, nil
	}
	var m Membership
	m.Managed, _ = hold.OptedIn(pod) // Enrolment reports a bad value.
	owner := hold.OwningSet(pod)
	if owner == nil {
		return m, nil
	}
	set, err := get[appsv1.StatefulSet](ctx, types.NamespacedName{Namespace: pod.GetNamespace(), Name: owner.Name}, readers...)
	if err != nil || set == nil || set.UID != owner.UID {
		return m, err
	}
	if on, _ := hold.OptedIn(set); on {
		return Membership{Managed: true, Set: set}, nil
	}
	return m, nil
}

// Options returns what the current settings and the annotations ask for a managed pod.
func (s *Scope) Options(pod *corev1.Pod, m Membership) hold.Options {
	return hold.OptionsFor(pod, m.Set, s.settings.Get())
}

// Pod returns a pod, or nil if it does not exist. A pod that lost its label looks deleted to the
// cache, so a miss is checked with the API server.
func (s *Scope) Pod(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	return get[corev1.Pod](ctx, key, s.main, s.live)
}

// LivePod reads a pod from the API server. It returns nil if there is none.
func (s *Scope) LivePod(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	return get[corev1.Pod](ctx, key, s.live)
}

// Pods returns the enrolled pods of a namespace, or of all if namespace is empty.
func (s *Scope) Pods(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := s.main.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// Set returns a StatefulSet that has a protect label of any value, or nil.
func (s *Scope) Set(ctx context.Context, key types.NamespacedName) (*appsv1.StatefulSet, error) {
	return get[appsv1.StatefulSet](ctx, key, s.main, s.side)
}

// LiveSet reads a StatefulSet from the API server. It returns nil if there is none.
func (s *Scope) LiveSet(ctx context.Context, key types.NamespacedName) (*appsv1.StatefulSet, error) {
	return get[appsv1.StatefulSet](ctx, key, s.live)
}

// Sets returns the StatefulSets that have a protect label. One with both labels appears twice.
func (s *Scope) Sets(ctx context.Context) ([]appsv1.StatefulSet, error) {
	var sets []appsv1.StatefulSet
	for _, c := range []cache.Cache{s.main, s.side} {
		var list appsv1.StatefulSetList
		if err := c.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		sets = append(sets, list.Items...)
	}
	return sets, nil
}

// PodsOf returns the enrolled pods of the StatefulSet with that name.
func (s *Scope) PodsOf(ctx context.Context, set types.NamespacedName) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := s.main.List(ctx, &list, client.InNamespace(set.Namespace), client.MatchingFields{indexPodsBySet: set.Name}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// LivePodsOf lists the pods that set selects, enrolled or not, from the API server.
func (s *Scope) LivePodsOf(ctx context.Context, set *appsv1.StatefulSet) ([]corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("read the selector of StatefulSet %s: %w", set.Name, err)
	}
	var list corev1.PodList
	if err := s.live.List(ctx, &list, client.InNamespace(set.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, fmt.Errorf("list the pods of StatefulSet %s: %w", set.Name, err)
	}
	return list.Items, nil
}

// Waiting returns the pods that have a protect label and are not enrolled.
func (s *Scope) Waiting(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	err := s.side.List(ctx, &list, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// OwnBudgets returns our budgets for pods of that name, past or present.
func (s *Scope) OwnBudgets(ctx context.Context, pod types.NamespacedName) ([]policyv1.PodDisruptionBudget, error) {
	var list policyv1.PodDisruptionBudgetList
	err := s.main.List(ctx, &list, client.InNamespace(pod.Namespace), client.MatchingFields{indexBudgetsByPod: pod.Name}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// ForeignBudgets returns the budgets in a namespace that are not ours.
func (s *Scope) ForeignBudgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	return s.OwnBudgets(ctx, types.NamespacedName{Namespace: namespace, Name: foreign})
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
