//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const removedWhileHeld = "RemovedWhileHeld"

func TestDeleteIsRefusedUnlessForced(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.startGuardedPod("shared")
		shell := s.loginAs(pod, "ann@example.com")
		s.waitEvent(pod, "Entered")
		s.waitHeld(pod)

		_, err := target.kubectl(t.Context(), "-n", s.namespace, "delete", "pod", pod.Name)
		for _, part := range []string{deletionWebhook, "ann@example.com", "pod/shared --force"} {
			require.ErrorContains(t, err, part)
		}
		shell.expect(warningMark, 1)
		s.requireUntouched(pod)

		s.kubectl("delete", "pod", pod.Name, "--force")
		shell.expect("is being deleted by", 1)
		event := s.waitEventObject(pod, removedWhileHeld)
		assert.Equal(t, corev1.EventTypeWarning, event.Type)
		assert.Contains(t, event.Message, "ann@example.com")
	})
}

// startUndeletablePod returns a pod that someone is logged in to, once its delete would be refused.
func (s *sandbox) startUndeletablePod() *corev1.Pod {
	s.t.Helper()
	pod := s.startGuardedPod("busy")
	s.login(pod)
	s.waitHeld(pod)
	s.eventually("the webhook refuses to delete "+pod.Name, func(c *assert.CollectT) {
		require.ErrorContains(c, s.tryDelete(pod), deletionWebhook)
	})
	return pod
}

func TestDeleteWorksWhileTheOperatorIsStopped(t *testing.T) {
	s := newExclusiveSandbox(t).under(nodeTracker)
	pod := s.startUndeletablePod()
	s.stopOperator()
	s.kubectl("delete", "pod", pod.Name)
	s.waitGone(pod)
}

// stopOperator leaves no replica until the test ends. The webhooks stay registered.
func (s *sandbox) stopOperator() {
	s.t.Helper()
	require.NoError(s.t, target.checkOperator()) // The logs go with the pods.
	var operator appsv1.Deployment
	require.NoError(s.t, target.Get(s.t.Context(), operatorKey, &operator))
	scale := func(ctx context.Context, replicas int32) error {
		_, err := target.kubectl(ctx, "-n", operatorNamespace, "scale", operatorWorkload, fmt.Sprint("--replicas=", replicas))
		return err
	}
	s.cleanup(func(ctx context.Context) error {
		if err := scale(ctx, *operator.Spec.Replicas); err != nil {
			return err
		}
		return target.waitSettled(ctx)
	})
	require.NoError(s.t, scale(s.t.Context(), 0))
	s.eventually("the operator's pods are gone", func(c *assert.CollectT) {
		pods, err := target.podsNamed(s.t.Context(), operatorName)
		require.NoError(c, err)
		require.Empty(c, pods)
	})
}

func TestNoExecuteTaintRemovesAHeldPod(t *testing.T) {
	s := newExclusiveSandbox(t).under(nodeTracker)
	pod := s.startUndeletablePod()
	key := sandboxLabel + "-" + s.namespace[len(s.namespace)-5:]

	// A running pod may be given a toleration. That keeps the taint from removing the operator, or anyone else.
	var neighbours corev1.PodList
	require.NoError(t, target.List(t.Context(), &neighbours, client.MatchingFields{"spec.nodeName": pod.Spec.NodeName}))
	for _, neighbour := range neighbours.Items {
		if _, static := neighbour.Annotations[corev1.MirrorPodAnnotationKey]; static || neighbour.UID == pod.UID {
			continue
		}
		require.NoError(t, client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
			if err := target.Get(t.Context(), client.ObjectKeyFromObject(&neighbour), &neighbour); err != nil {
				return err
			}
			neighbour.Spec.Tolerations = append(neighbour.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
			return target.Update(t.Context(), &neighbour)
		})))
	}
	s.kubectl("taint", "node", pod.Spec.NodeName, key+":NoExecute")
	s.cleanup(func(ctx context.Context) error {
		_, err := target.kubectl(ctx, "taint", "node", pod.Spec.NodeName, key+"-")
		return err
	})

	assert.Contains(t, s.waitEvent(pod, removedWhileHeld), "a NoExecute taint")
	s.waitGone(pod)
}

func TestPreemptionRemovesAHeldPod(t *testing.T) {
	s := newSandbox(t).under(nodeTracker)
	pod := s.startUndeletablePod()
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, Value: 1000}
	require.NoError(t, target.Create(t.Context(), class))
	s.deleteAtEnd("priorityclass", class.Name)

	// It must run on the held pod's node but not beside that pod, so the scheduler has no other victim.
	urgent := s.newPod("urgent")
	urgent.Spec.PriorityClassName = class.Name
	urgent.Spec.Affinity = &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
				{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.Spec.NodeName}},
			}}},
		}},
		PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey:   corev1.LabelHostname,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{nameLabel: pod.Name}},
		}}},
	}
	s.eventually("admission knows the priority class", func(c *assert.CollectT) { require.NoError(c, s.client.Create(t.Context(), urgent)) })

	assert.Contains(t, s.waitEvent(pod, removedWhileHeld), "preemption")
	s.waitReady(urgent.Name)
	s.waitGone(pod)
}
