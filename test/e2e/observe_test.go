//go:build e2e

package e2e

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	podUIDLabel     = "holdfast.dev/pod-uid"
	heldCondition   = "holdfast.dev/Held"
	drainCondition  = "holdfast.dev/DrainRequested"
	deleteCondition = "holdfast.dev/DeleteRequested"
	evictionWebhook = "eviction.holdfast.dev"
	deletionWebhook = "deletion.holdfast.dev"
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
	return s.waitEventObject(object, reason).Message
}

func (s *sandbox) waitEventObject(object client.Object, reason string) corev1.Event {
	s.t.Helper()
	var event corev1.Event
	s.eventually(object.GetName()+" has an Event "+reason, func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, s.client.List(s.t.Context(), &events,
			client.MatchingFields{"involvedObject.uid": string(object.GetUID()), "reason": reason}))
		require.NotEmpty(c, events.Items)
		event = events.Items[0]
	})
	return event
}

// waitCondition waits until the pod has the condition, and returns it.
func (s *sandbox) waitCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	s.t.Helper()
	var live corev1.Pod
	s.eventually("pod "+pod.Name+" is "+string(kind), func(c *assert.CollectT) {
		require.NoError(c, s.get(pod.Name, &live))
		require.True(c, hasCondition(&live, kind), "conditions: %v", live.Status.Conditions)
	})
	return conditionOf(&live, kind)
}

// evict makes one real attempt to evict the pod.
func (s *sandbox) evict(pod *corev1.Pod) error {
	return s.postEviction(pod, nil)
}

// tryEviction asks the API server whether it would evict the pod, and evicts nothing.
func (s *sandbox) tryEviction(pod *corev1.Pod) error {
	return s.postEviction(pod, &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
}

// postEviction turns the client's retries off, since they would hide a 429.
func (s *sandbox) postEviction(pod *corev1.Pod, options *metav1.DeleteOptions) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: pod.Name}, DeleteOptions: options}
	return target.clientset.PolicyV1().RESTClient().Post().
		AbsPath("/api/v1/namespaces", s.namespace, "pods", pod.Name, "eviction").
		Body(eviction).MaxRetries(0).Do(s.t.Context()).Error()
}

func (s *sandbox) requireEvictionRefused(pod *corev1.Pod) {
	s.t.Helper()
	s.requireRefusal(s.tryEviction(pod))
}

func (s *sandbox) requireRefusal(err error) {
	s.t.Helper()
	require.True(s.t, apierrors.IsTooManyRequests(err), "want the eviction refused with status 429, got %v", err)
}

// tryDelete asks the API server whether it would delete the pod, and deletes nothing.
func (s *sandbox) tryDelete(pod *corev1.Pod) error {
	return s.client.Delete(s.t.Context(), pod, client.DryRunAll)
}

func (s *sandbox) requireDeleteRefusal(err error) {
	s.t.Helper()
	require.True(s.t, apierrors.IsForbidden(err), "want the delete refused with status 403, got %v", err)
	require.ErrorContains(s.t, err, deletionWebhook)
}

// waitWebhookRefuses waits until it is the webhook that refuses, and not only the PDB.
func (s *sandbox) waitWebhookRefuses(pod *corev1.Pod) {
	s.t.Helper()
	s.eventually("the webhook refuses to evict "+pod.Name, func(c *assert.CollectT) {
		require.ErrorContains(c, s.tryEviction(pod), evictionWebhook)
	})
}

// keepEvicting repeats attempt in the background. The function returned ends that, and gives the
// HTTP statuses in order with repeats left out. Success is 201, and 0 is no answer at all.
func (s *sandbox) keepEvicting(pod *corev1.Pod, attempt func(*corev1.Pod) error) (stop func() []int32) {
	ctx, cancel := context.WithCancel(s.t.Context())
	result := make(chan []int32, 1)
	go func() {
		var codes []int32
		record := func(context.Context) {
			var code int32
			if err := attempt(pod); err == nil {
				code = http.StatusCreated
			} else if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
				code = status.Status().Code
			}
			codes = append(codes, code)
		}
		wait.UntilWithContext(ctx, record, 20*time.Millisecond)
		result <- slices.Compact(codes)
	}()
	return func() []int32 {
		cancel()
		return <-result
	}
}
