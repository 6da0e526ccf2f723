package podcache

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// Membership answers yes from the caches, but asks the API server before it answers no, so that a cache that
// is behind cannot end a hold. The cache also cannot tell a workload that is gone from one that has opted out.
func (c *Cache) Membership(ctx context.Context, pod *corev1.Pod) (hold.Membership, error) {
	m, err := c.CachedMembership(ctx, pod)
	if unconfirmed := m.Orphan && hold.WorkloadOf(pod).Kind != ""; err != nil || (m.Managed && !unconfirmed) {
		return m, err
	}
	return c.membership(ctx, pod, c.LiveParent)
}

// CachedMembership makes no API call. It takes a workload that has just opted out for one that is gone.
func (c *Cache) CachedMembership(ctx context.Context, pod *corev1.Pod) (hold.Membership, error) {
	return c.membership(ctx, pod, c.cachedParent)
}

// MembershipIn is CachedMembership with the caller's own copy of the pod's StatefulSet.
func (c *Cache) MembershipIn(ctx context.Context, pod *corev1.Pod, set *appsv1.StatefulSet) (hold.Membership, error) {
	parents, err := c.parentsOf(ctx, pod, c.cachedParent)
	parents.Workload = &set.ObjectMeta
	return hold.MembershipOf(pod, parents), err
}

func (c *Cache) membership(ctx context.Context, pod *corev1.Pod, read readParent) (hold.Membership, error) {
	if features := c.settings.Get().Features; !features.Holds && !features.Rollouts {
		return hold.Membership{}, nil
	}
	parents, err := c.parentsOf(ctx, pod, read)
	if err != nil {
		return hold.Membership{}, err
	}
	return hold.MembershipOf(pod, parents), nil
}

// Options returns what the current settings and the annotations ask for a managed pod.
func (c *Cache) Options(pod *corev1.Pod, m hold.Membership) hold.Options {
	return hold.OptionsFor(pod, m, c.settings.Get())
}

// Observe returns the last observation of a pod, or probes it.
type Observe func(context.Context, *corev1.Pod) hold.Observation

// Facts gathers the input of hold.Decide. It does not observe a pod that cannot be held anyway.
func (c *Cache) Facts(ctx context.Context, pod *corev1.Pod, observe Observe, now time.Time) (hold.Facts, error) {
	m, err := c.Membership(ctx, pod)
	if err != nil {
		return hold.Facts{}, err
	}
	return c.MemberFacts(ctx, pod, m, observe, now)
}

// MemberFacts is Facts for a caller that has already read the pod's parents.
func (c *Cache) MemberFacts(ctx context.Context, pod *corev1.Pod, m hold.Membership, observe Observe, now time.Time) (hold.Facts, error) {
	budgets, err := c.OwnBudgets(ctx, client.ObjectKeyFromObject(pod))
	if err != nil {
		return hold.Facts{}, err
	}
	facts := hold.Facts{Pod: pod, OptedOut: !m.Managed, Options: c.Options(pod, m), Now: now}
	facts.HasBudget = slices.ContainsFunc(budgets, func(b policyv1.PodDisruptionBudget) bool { return hold.BudgetOwner(&b).UID == pod.UID })
	if held := podstatus.Condition(pod, hold.ConditionHeld); held != nil {
		facts.Flapping = held.Reason == hold.ReasonFlapping
	}
	if m.Managed && facts.Options.Released == "" {
		facts.Seen = observe(ctx, pod)
	}
	return facts, nil
}
