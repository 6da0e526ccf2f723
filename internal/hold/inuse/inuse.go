// Package inuse tells a controller that deletes, and so bypasses budgets and the webhook, whether
// someone would lose a pod by it.
package inuse

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// Checker is safe for concurrent use. A nil one, for an operator that runs no holds, blocks nothing.
type Checker struct {
	Cache   *podcache.Cache
	Refresh podcache.Observe
	Clock   clock.PassiveClock
}

// Blocker says why the named object must stay, or returns "". A pod is probed live. A Node, a
// Namespace or an owner takes its pods with it, and is judged by their recorded holds.
func (c *Checker) Blocker(ctx context.Context, kind schema.GroupKind, key types.NamespacedName) (string, error) {
	if c == nil {
		return "", nil
	}
	switch kind {
	case schema.GroupKind{Kind: "Pod"}:
		return c.pod(ctx, key)
	case schema.GroupKind{Kind: "Node"}:
		return c.anyHeld("", func(pod *corev1.Pod) bool { return pod.Spec.NodeName == key.Name }), nil
	case schema.GroupKind{Kind: "Namespace"}:
		return c.anyHeld(key.Name, func(*corev1.Pod) bool { return true }), nil
	}
	return c.anyHeld(key.Namespace, func(pod *corev1.Pod) bool { return owns(kind, key.Name, pod) }), nil
}

// owns reports whether the named object is an owner of pod, or the Deployment behind its ReplicaSet.
func owns(kind schema.GroupKind, name string, pod *corev1.Pod) bool {
	if kind == (schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}) {
		kind.Kind, name = "ReplicaSet", name+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	}
	return slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Name == name && schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == kind
	})
}

func (c *Checker) pod(ctx context.Context, key types.NamespacedName) (string, error) {
	pod, err := c.Cache.LivePod(ctx, key)
	if err != nil || pod == nil {
		return "", err
	}
	facts, err := c.Cache.Facts(ctx, pod, c.Refresh, c.Clock.Now())
	if err != nil {
		return "", err
	}
	verdict := hold.Decide(facts)
	if verdict.Held || verdict.Unsure {
		return "the pod is held: " + verdict.Message, nil
	}
	return "", nil
}

func (c *Checker) anyHeld(namespace string, inside func(*corev1.Pod) bool) string {
	blocker := ""
	for _, record := range c.Cache.Records(namespace) {
		if !record.Marked() {
			continue
		}
		if pod := record.Pod(); inside(pod) && podstatus.IsTrue(pod, hold.ConditionHeld) {
			blocker = max(blocker, fmt.Sprintf("pod %s/%s is held", pod.Namespace, pod.Name)) // The list has no fixed order, and the message must not change.
		}
	}
	return blocker
}
