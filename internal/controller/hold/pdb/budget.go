package pdb

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// maxNames is how many names are tried before we give up on finding a free one.
const maxNames = 5

const recountEvery = 2 * time.Second

// overcounts reports whether budget has counted a second pod, whose manifest was copied with our label.
// Kubernetes does not count again when the copy loses the label, and would go on allowing one eviction.
// Any write to the budget makes it count again.
func overcounts(budget policyv1.PodDisruptionBudget) bool { return budget.Status.ExpectedPods > 1 }

// currentBudgets returns our budgets for pod, which may be nil, after deleting those that an
// earlier pod of the same name left. Garbage collection would get to them too, but later.
func (r *Reconciler) currentBudgets(ctx context.Context, key types.NamespacedName, pod *corev1.Pod) ([]policyv1.PodDisruptionBudget, error) {
	all, err := r.cache.OwnBudgets(ctx, key)
	if err != nil {
		return nil, err
	}
	var current, left []policyv1.PodDisruptionBudget
	for i := range all {
		if pod != nil && hold.BudgetOwner(&all[i]).UID == pod.UID {
			current = append(current, all[i])
		} else {
			left = append(left, all[i])
		}
	}
	if len(left) > 0 && pod != nil {
		// The cached pod may itself be the earlier one.
		live, err := r.cache.LivePod(ctx, key)
		if err != nil || live == nil || live.UID != pod.UID {
			return current, err
		}
	}
	return current, r.deleteBudgets(ctx, left)
}

// ensureBudget leaves pod with exactly one budget of ours, as hold.Budget describes it.
func (r *Reconciler) ensureBudget(ctx context.Context, pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget, now time.Time) (created bool, err error) {
	if len(budgets) == 0 {
		return r.createBudget(ctx, pod)
	}
	// The cache lists in no fixed order, and two reconciles must not each delete the one the other kept.
	slices.SortFunc(budgets, func(a, b policyv1.PodDisruptionBudget) int { return cmp.Compare(a.Name, b.Name) })
	if err := r.repairBudget(ctx, &budgets[0], hold.Budget(pod, 0), now); err != nil {
		return false, err
	}
	return false, r.deleteBudgets(ctx, budgets[1:])
}

func (r *Reconciler) createBudget(ctx context.Context, pod *corev1.Pod) (created bool, err error) {
	for attempt := range maxNames {
		budget := hold.Budget(pod, attempt)
		err := r.client.Create(ctx, budget)
		if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return false, nil // Nothing can be created there any more, so the webhooks alone protect the pod.
		} else if !apierrors.IsAlreadyExists(err) {
			return err == nil, wrap("create", budget, err)
		}
		var existing policyv1.PodDisruptionBudget
		if err := r.live.Get(ctx, client.ObjectKeyFromObject(budget), &existing); err != nil {
			return false, wrap("get", budget, err)
		}
		if owner := hold.BudgetOwner(&existing); owner != nil && owner.UID == pod.UID {
			return false, nil // The cache is behind.
		}
	}
	return false, fmt.Errorf("PodDisruptionBudget %s and the next %d names belong to someone else", hold.Budget(pod, 0).Name, maxNames-1)
}

func (r *Reconciler) repairBudget(ctx context.Context, have, want *policyv1.PodDisruptionBudget, now time.Time) error {
	repaired := new(*have)
	repaired.Spec, repaired.Labels = want.Spec, labels.Merge(have.Labels, want.Labels)
	if overcounts(*have) {
		repaired.Annotations = labels.Merge(have.Annotations, labels.Set{hold.AnnotationRecount: hold.Timestamp(now.Truncate(recountEvery))})
	}
	if equality.Semantic.DeepEqual(have.Spec, want.Spec) && maps.Equal(have.Labels, repaired.Labels) && maps.Equal(have.Annotations, repaired.Annotations) {
		return nil
	}
	repaired = repaired.DeepCopy() // Patch decodes the reply into it, and have belongs to the cache.
	return wrap("repair", have, r.client.Patch(ctx, repaired, client.MergeFromWithOptions(have, client.MergeFromWithOptimisticLock{})))
}

// deleteBudgets deletes each budget only if it is still exactly the one that we found to be ours.
func (r *Reconciler) deleteBudgets(ctx context.Context, budgets []policyv1.PodDisruptionBudget) error {
	for i := range budgets {
		budget := &budgets[i]
		err := r.client.Delete(ctx, budget, client.Preconditions{UID: &budget.UID, ResourceVersion: &budget.ResourceVersion})
		if client.IgnoreNotFound(err) != nil {
			return wrap("delete", budget, err)
		}
	}
	return nil
}

func wrap(verb string, budget *policyv1.PodDisruptionBudget, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s PodDisruptionBudget %s: %w", verb, budget.Name, err)
}
