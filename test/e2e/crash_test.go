//go:build e2e

package e2e

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestProtectionHoldsThroughKill9OfTheLeader(t *testing.T) {
	s := newExclusiveSandbox(t)
	pods := s.startNeighbours(nil)
	held, newcomer := pods[0], pods[1]
	leader := s.waitLeader()
	kill := s.prepareKill(leader)
	shell := s.login(held)
	s.waitHeld(held)
	s.waitFree(newcomer)
	budget := s.budgets(t, held)[0]
	stop := s.keepEvicting(held, s.evict)
	drainBegan := s.waitCondition(held, drainCondition).LastTransitionTime
	identity := s.leaseHolder(t)

	kill()

	// Until the dead process's Lease runs out nobody makes PDBs, and only the webhook protects a new login.
	s.login(newcomer)
	s.requireRefusal(s.evict(newcomer))
	t.Logf("the new login was protected before there was a new leader: %t", s.leaseHolder(t) == identity)

	s.eventually("another process leads", func(c *assert.CollectT) { require.NotEqual(c, identity, s.leaseHolder(c)) })
	s.waitHeld(newcomer)
	assert.Equal(t, []int32{http.StatusTooManyRequests}, stop(), "answers to real evictions, from before the kill until now")
	assert.Equal(t, budget.UID, s.budgets(t, held)[0].UID, "the hold was dropped and made again")
	assert.Equal(t, drainBegan, s.waitCondition(held, drainCondition).LastTransitionTime, "the deadline moved")

	shell.logout()
	s.waitFree(held)
	require.NoError(t, s.evict(held))
}

func (s *sandbox) leaseHolder(t require.TestingT) string {
	var lease coordinationv1.Lease
	require.NoError(t, target.Get(s.t.Context(), operatorKey, &lease))
	require.NotNil(t, lease.Spec.HolderIdentity)
	return *lease.Spec.HolderIdentity
}

// prepareKill returns a function that sends SIGKILL to an operator pod's process, and waits until
// the kubelet has a new one ready. A container's first process cannot be killed from inside, so
// the signal comes from a pod that sees the node's processes and runs as the operator's user.
func (s *sandbox) prepareKill(operator *corev1.Pod) (kill func()) {
	s.t.Helper()
	require.NoError(s.t, target.checkOperator())
	s.kubectl("label", "namespace", s.namespace, "--overwrite",
		"pod-security.kubernetes.io/enforce=privileged", "pod-security.kubernetes.io/warn=privileged")
	killer := s.under(nodeTracker).newPod("killer")
	delete(killer.Labels, protectLabel)
	killer.Spec.NodeName, killer.Spec.HostPID = operator.Spec.NodeName, true
	killer.Spec.SecurityContext.RunAsUser = new(int64(65532))
	s.eventually("pod security admits the pod", func(c *assert.CollectT) { require.NoError(c, s.client.Create(s.t.Context(), killer)) })
	s.waitReady(killer.Name)

	_, container, _ := strings.Cut(operator.Status.ContainerStatuses[0].ContainerID, "://")
	require.Regexp(s.t, `^[0-9a-f]{64}$`, container)
	pid := s.sh(killer, "grep -sl "+container+" /proc/[0-9]*/cgroup | cut -d/ -f3")
	require.Regexp(s.t, `^[0-9]+$`, pid, "want the one process of the operator's container")

	// A restarted pod would fail the run, so it is replaced.
	s.cleanup(func(ctx context.Context) error {
		if err := target.Delete(ctx, operator); err != nil {
			return err
		}
		return target.waitSettled(ctx)
	})
	return func() {
		s.t.Helper()
		s.sh(killer, "kill -9 "+pid)
		s.eventually("the killed container is back", func(c *assert.CollectT) {
			var live corev1.Pod
			require.NoError(c, target.Get(s.t.Context(), client.ObjectKeyFromObject(operator), &live))
			status := live.Status.ContainerStatuses[0]
			require.NotNil(c, status.LastTerminationState.Terminated)
			require.EqualValues(c, 128+9, status.LastTerminationState.Terminated.ExitCode)
			require.True(c, status.Ready)
		})
	}
}
