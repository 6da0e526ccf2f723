package machines

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

func TestTerminationWaitsForTheHoldAndThenTheAgent(t *testing.T) {
	s := parallelSite(t)
	m := s.launch("m", s.spec())
	s.report("m", "AgentReady", "Held")
	s.remove(m)
	assert.EqualValues(t, "Terminating", s.await("m", "Released", "Held").Status.Phase)
	s.report("m", "!Held")
	s.await("m", "Released", "WaitingForAgent")
	assert.Zero(t, s.cloud.Calls(fakeprovider.Delete))
	s.report("m", "AgentDrained")
	s.awaitGone(m)
	assert.Zero(t, s.cloud.Live())
	assert.False(t, s.exists(account(m)))
}

func TestTheDeadlineEndsAHold(t *testing.T) {
	s := parallelSite(t)
	spec := s.spec()
	spec.TerminationGracePeriod = "2s"
	m := s.launch("m", spec)
	s.report("m", "AgentReady", "Held")
	began := time.Now()
	s.remove(m)
	s.awaitGone(m)
	assert.GreaterOrEqual(t, time.Since(began), 2*time.Second)
	s.AwaitEvent("m", "DeadlinePassed", "Someone is working")
	assert.Zero(t, s.cloud.Live())
}

func TestForegroundDeletionLeavesTheAgentItsRole(t *testing.T) {
	s := parallelSite(t)
	m := s.launch("m", s.spec())
	s.report("m", "AgentReady", "Held")
	name, first := account(m).Name, &rbacv1.RoleBinding{}
	require.True(t, s.Get(name, first))
	s.remove(m, client.PropagationPolicy(metav1.DeletePropagationForeground))
	s.Eventually("the collected Role and binding to be made again", func() bool {
		binding := &rbacv1.RoleBinding{}
		return s.Get(name, binding) && binding.UID != first.UID && s.Get(name, &rbacv1.Role{})
	})
	assert.Equal(t, 1, s.cloud.Live())
	s.report("m", "!Held", "AgentDrained")
	s.awaitGone(m, first)
}

func TestAnUnmanagedMachine(t *testing.T) {
	s := parallelSite(t)
	m := s.addMachine("m", v1alpha1.MachineSpec{})
	silent := s.addMachine("silent", v1alpha1.MachineSpec{TerminationGracePeriod: "2s"})
	assert.EqualValues(t, "Pending", s.await("m", "Ready", "WaitingForAgent").Status.Phase)
	assert.True(t, s.exists(account(m)))
	s.report("m", "AgentReady")
	assert.EqualValues(t, "Running", s.await("m", "Ready", "Healthy").Status.Phase)
	s.await("silent", "Ready", "WaitingForAgent")

	s.remove(m)
	s.remove(silent)
	s.awaitGone(silent)
	s.AwaitEvent("silent", "DeadlinePassed", "not acknowledged")
	s.await("m", "Released", "WaitingForAgent")
	s.report("m", "AgentDrained")
	s.awaitGone(m, account(m))
}

func TestAFinalizerRemovedByHandLeavesNothing(t *testing.T) {
	s := parallelSite(t)
	kept := s.launch("kept", s.spec())
	m, node := s.launchNode("m", s.spec())
	s.report("m", "AgentReady", "Held")
	s.remove(m)
	s.await("m", "Released", "Held")
	s.Patch(m, `{"metadata": {"finalizers": null}}`)
	s.awaitGone(m, account(m))
	s.Eventually("the Node to be freed", func() bool {
		now := s.node(node.Name)
		return len(now.Finalizers) == 0 && len(now.Labels) == 0 && !tainted(now)
	})
	s.AwaitEvent(s.Namespace, "OrphanCollected", "/m ")
	assert.Equal(t, 1, s.cloud.Live())
	assert.True(t, s.exists(account(kept)))
}
