//go:build e2e

package e2e

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	podUIDLabel   = "holdfast.dev/pod-uid"
	heldCondition = "holdfast.dev/Held"
)

// budgets lists holdfast's PDBs for the pod.
func (s *sandbox) budgets(t require.TestingT, pod *corev1.Pod) []policyv1.PodDisruptionBudget {
	var list policyv1.PodDisruptionBudgetList
	require.NoError(t, s.client.List(s.t.Context(), &list, client.MatchingLabels{podUIDLabel: string(pod.UID)}))
	return list.Items
}

// waitHeld waits until the pod says that it is held, and Kubernetes has matched one PDB to it alone.
func (s *sandbox) waitHeld(pod *corev1.Pod) {
	s.t.Helper()
	s.eventually("pod "+pod.Name+" is held", func(c *assert.CollectT) {
		var live corev1.Pod
		require.NoError(c, s.get(pod.Name, &live))
		require.True(c, hasCondition(&live, heldCondition), "conditions: %v", live.Status.Conditions)
		budgets := s.budgets(c, pod)
		require.Len(c, budgets, 1)
		require.Equal(c, budgets[0].Generation, budgets[0].Status.ObservedGeneration)
		require.EqualValues(c, 1, budgets[0].Status.ExpectedPods)
	})
}

// waitFree waits until the operator has taken the pod on and does not hold it.
func (s *sandbox) waitFree(pod *corev1.Pod) {
	s.t.Helper()
	s.eventually("pod "+pod.Name+" is free", func(c *assert.CollectT) {
		var live corev1.Pod
		require.NoError(c, s.get(pod.Name, &live))
		require.Equal(c, string(pod.UID), live.Labels[podUIDLabel])
		require.False(c, hasCondition(&live, heldCondition), "conditions: %v", live.Status.Conditions)
		require.Empty(c, s.budgets(c, pod))
	})
}

// waitEvent waits for an Event about the object and returns its message.
func (s *sandbox) waitEvent(object client.Object, reason string) string {
	s.t.Helper()
	var message string
	s.eventually(object.GetName()+" has an Event "+reason, func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, s.client.List(s.t.Context(), &events,
			client.MatchingFields{"involvedObject.uid": string(object.GetUID()), "reason": reason}))
		require.NotEmpty(c, events.Items)
		message = events.Items[0].Message
	})
	return message
}

// tryEviction asks the API server whether it would evict the pod, and evicts nothing.
func (s *sandbox) tryEviction(pod *corev1.Pod) error {
	return s.client.SubResource("eviction").Create(s.t.Context(), pod, &policyv1.Eviction{
		DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
	})
}

func (s *sandbox) requireEvictionRefused(pod *corev1.Pod) {
	s.t.Helper()
	err := s.tryEviction(pod)
	require.True(s.t, apierrors.IsTooManyRequests(err), "evicting %s: want status 429, got %v", pod.Name, err)
}
