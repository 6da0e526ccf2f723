//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestDrainWaitsForLogout(t *testing.T) {
	s := newExclusiveSandbox(t)
	busy := s.startPod("busy")
	neighbour := s.newPod("idle")
	neighbour.Spec.NodeName = busy.Spec.NodeName
	s.create(neighbour)
	s.waitFree(s.waitReady("idle"))

	shell := s.login(busy)
	s.waitHeld(busy)
	assert.NotEmpty(t, s.waitEvent(busy, "Held"))

	drain := s.drain(busy)
	drain.expect("pod/idle evicted", 1)
	drain.expect(evictionWebhook, 2)
	s.requireUntouched(busy)
	shell.typeLine("echo answer=$((6 * 7))")
	shell.expect("answer=42", 1)

	shell.logout()
	drain.wait()
	assert.True(t, apierrors.IsNotFound(s.get(busy.Name, &corev1.Pod{})), "the drain left the pod")
	assert.Empty(t, s.budgets(t, busy))
}

func TestFrozenTrackerDoesNotDelayAnotherPod(t *testing.T) {
	s := newSandbox(t)
	s.create(s.newPod("frozen"), s.newPod("healthy"))
	frozen, healthy := s.waitReady("frozen"), s.waitReady("healthy")
	frozenShell := s.login(frozen)
	s.waitHeld(frozen)

	// The kernel still accepts connections for a stopped process, so probes hang instead of failing.
	s.sh(frozen, `kill -STOP $(pidof holdfast-tracker)`)
	s.sh(frozen, `until netstat -tn | awk '$4 ~ /:8080$/ && $2 > 0 {unread = 1} END {exit !unread}'; do sleep 0.2; done`)
	frozenShell.logout()

	for range 2 {
		shell := s.login(healthy)
		s.waitHeld(healthy)
		s.requireEvictionRefused(healthy)
		shell.logout()
		s.waitFree(healthy)
	}

	// Nobody is logged in to the frozen pod, but the operator cannot know that until it thaws.
	require.Contains(t, s.sh(frozen, `grep State /proc/$(pidof holdfast-tracker)/status`), "stopped")
	s.requireEvictionRefused(frozen)
	s.sh(frozen, `kill -CONT $(pidof holdfast-tracker)`)
	s.waitFree(frozen)
}

func TestUsersBudgetNamedLikeThePodSurvives(t *testing.T) {
	s := newSandbox(t)
	theirs := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "db-0"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(2)),
			Selector:     &metav1.LabelSelector{MatchLabels: map[string]string{nameLabel: "another-app"}},
		},
	}
	s.create(theirs, s.newStatefulSet("db", 1))
	pod := s.waitReady("db-0")
	s.waitFree(pod)

	shell := s.login(pod)
	s.waitHeld(pod)
	s.requireEvictionRefused(pod)
	shell.logout()
	s.waitFree(pod)

	var after policyv1.PodDisruptionBudget
	require.NoError(t, s.get(theirs.Name, &after))
	assert.Equal(t, theirs.UID, after.UID)
	assert.Equal(t, theirs.Generation, after.Generation, "the spec was edited")
	assert.Empty(t, after.Labels)
	assert.Empty(t, after.OwnerReferences)
}
