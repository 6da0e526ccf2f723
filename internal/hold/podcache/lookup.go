package podcache

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// Concerns reports whether the named pod may be ours, without any API call. It covers the moment
// before enrolment too, when the pod is in the side cache, or only its name links it to a cached StatefulSet.
// Other pods are enrolled as they are created, or as their parent opts in.
func (c *Cache) Concerns(ctx context.Context, key types.NamespacedName) (bool, error) {
	if !c.Watches(key.Namespace) {
		return false, nil
	}
	if record, err := c.records.get(ctx, key); err != nil || record != nil {
		return record != nil, err
	}
	if err := c.side.Get(ctx, key, podMetadata()); !apierrors.IsNotFound(err) {
		return err == nil, err
	}
	dash := strings.LastIndexByte(key.Name, '-')
	if _, err := strconv.ParseUint(key.Name[dash+1:], 10, 32); dash < 0 || err != nil {
		return false, nil //nolint:nilerr // Not the name of a StatefulSet's pod.
	}
	set, err := c.Set(ctx, types.NamespacedName{Namespace: key.Namespace, Name: key.Name[:dash]})
	return set != nil, err
}

// HasLiveBudget asks the API server whether a budget of ours selects pod.
func (c *Cache) HasLiveBudget(ctx context.Context, pod *corev1.Pod) (bool, error) {
	var list policyv1.PodDisruptionBudgetList
	if err := c.live.List(ctx, &list, client.InNamespace(pod.Namespace), client.MatchingLabels{hold.LabelPodUID: string(pod.UID)}); err != nil {
		return false, fmt.Errorf("list the pod's budgets: %w", err)
	}
	return slices.ContainsFunc(list.Items, func(budget policyv1.PodDisruptionBudget) bool { return hold.BudgetOwner(&budget) != nil }), nil
}
