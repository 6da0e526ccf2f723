//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestHoldOutlivesARolloutOfTheOperator(t *testing.T) {
	s := newExclusiveSandbox(t)
	pod := s.under(nodeTracker).startPod("busy")
	shell := s.login(pod)
	s.waitHeld(pod)
	budget := s.budgets(t, pod)[0]
	oldLeader := s.waitLeader()

	// Installing again restarts the operator and the node tracker, whose old pods take their logs with them.
	require.NoError(t, target.checkOperator())
	require.NoError(t, target.install(t.Context()))
	require.NotEqual(t, oldLeader.UID, s.waitLeader().UID)

	// A new hold shows that the new leader is at work.
	witness := s.startPod("witness")
	s.login(witness)
	s.waitHeld(witness)
	budgets := s.budgets(t, pod)
	require.Len(t, budgets, 1)
	assert.Equal(t, budget.UID, budgets[0].UID, "the hold was dropped and made again")

	shell.logout()
	s.waitFree(pod)
}

func TestMetricsServiceReachesTheOperator(t *testing.T) {
	s := newSandbox(t)
	s.eventually("the Service answers", func(c *assert.CollectT) {
		metrics, err := target.kubectl(t.Context(), "get", "--raw",
			fmt.Sprintf("/api/v1/namespaces/%s/services/holdfast-metrics:metrics/proxy/metrics", operatorNamespace))
		require.NoError(c, err)
		require.Contains(c, metrics, "\nholdfast_")
	})
}

// waitLeader returns the operator pod that holds the Lease.
func (s *sandbox) waitLeader() *corev1.Pod {
	s.t.Helper()
	var leader *corev1.Pod
	s.eventually("a running operator pod leads", func(c *assert.CollectT) {
		var lease coordinationv1.Lease
		require.NoError(c, target.Get(s.t.Context(), operatorKey, &lease))
		require.NotNil(c, lease.Spec.HolderIdentity)
		pods, err := target.podsNamed(s.t.Context(), operatorName)
		require.NoError(c, err)
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return strings.HasPrefix(*lease.Spec.HolderIdentity, pod.Name) })
		require.NotEqual(c, -1, i, "the Lease is held by %q", *lease.Spec.HolderIdentity)
		leader = &pods[i]
	})
	return leader
}
