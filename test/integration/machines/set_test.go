package machines

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

// countCreates counts the Machines that the operator makes.
func (s *site) countCreates() *atomic.Int32 {
	var n atomic.Int32
	s.onWrite(func(_ context.Context, w write, after bool) error {
		if after && w.method == "POST" && strings.HasSuffix(w.path, s.Namespace+"/machines") {
			n.Add(1)
		}
		return nil
	})
	return &n
}

func (s *site) awaitCounts(replicas, ready, updated, terminating int32) {
	s.Helper()
	s.until("the set's counts", func(from client.Reader) bool {
		set := &v1alpha1.MachineSet{}
		found := s.read(from, s.key("set"), set)
		got := set.Status
		return found && [4]int32{got.Replicas, got.ReadyReplicas, got.UpdatedReplicas, got.TerminatingReplicas} == [4]int32{replicas, ready, updated, terminating}
	})
}

func (s *site) awaitTerminating(name string) {
	s.Helper()
	s.Eventually(name+" to terminate", func() bool { return s.machine(name).DeletionTimestamp != nil })
}

func TestASetScales(t *testing.T) {
	s := parallelSite(t)
	created := s.countCreates()
	s.addSet("set", 2, s.spec())
	s.Kubectl("scale", "machineset/set", "--replicas=12")
	names := s.awaitLaunched(12)
	s.report(names[7], "AgentReady")
	s.awaitCounts(12, 1, 12, 0)

	s.cloud.SetLinger(true)
	s.Kubectl("scale", "machineset/set", "--replicas=1")
	s.awaitCounts(1, 1, 1, 11)
	for _, m := range s.machines() {
		if m.Name != names[7] {
			s.await(m.Name, "InstanceDeleted", "ShuttingDown")
			s.cloud.SetState(string(m.UID), providerapi.StateTerminated)
		}
	}
	s.awaitCounts(1, 1, 1, 0)
	s.awaitSet("set", "Ready", "AllReady")
	assert.EqualValues(t, 12, created.Load())
	assert.Equal(t, 1, s.cloud.Live())
}

func TestScaleDownTakesTheLeastNeededFirst(t *testing.T) {
	s := parallelSite(t)
	set := s.addSet("set", 4, s.spec())
	names := s.awaitLaunched(4)
	sick, idle, leader, held := names[2], names[0], names[3], names[1]
	s.report(sick, "!AgentReady")
	s.report(idle, "AgentReady")
	s.report(leader, "AgentReady", "ActiveLeader")
	s.report(held, "AgentReady", "Held")
	s.awaitCounts(4, 3, 4, 0)
	for i, name := range []string{sick, idle, leader} {
		s.Patch(set, `{"spec": {"replicas": `+"321"[i:i+1]+`}}`)
		s.awaitTerminating(name)
	}
	assert.Nil(t, s.machine(held).DeletionTimestamp)
}

func TestATemplateChangeRollsWithSurge(t *testing.T) {
	s := parallelSite(t)
	created := s.countCreates()
	set := s.addSet("set", 2, s.spec())
	seen := s.awaitLaunched(2)
	old := slices.Clone(seen)
	for _, name := range old {
		s.report(name, "AgentReady", "AgentDrained")
	}
	s.awaitSet("set", "Ready", "AllReady")
	s.Patch(set, `{"spec": {"template": {"spec": {"providerConfig": {"image": "v2"}}}}}`)

	for round := range int32(2) {
		var fresh *v1alpha1.Machine
		s.Eventually("a new Machine", func() bool {
			all := s.machines()
			require.LessOrEqual(t, len(all), 3, "more than maxSurge")
			i := slices.IndexFunc(all, func(m v1alpha1.Machine) bool { return m.Is("Launched") && !slices.Contains(seen, m.Name) })
			if i >= 0 {
				fresh = &all[i]
			}
			return i >= 0
		})
		request, _ := s.cloud.Request(string(fresh.UID))
		assert.JSONEq(t, `{"image": "v2"}`, string(request.Config))
		s.awaitCounts(3, 2, round+1, 0)
		s.across(2, fakeprovider.List, "no Machine goes before its replacement is ready", func() bool { return s.cloud.Live() == 3 })
		seen = append(seen, fresh.Name)
		s.report(fresh.Name, "AgentReady")
	}
	s.awaitLaunched(2, old...)
	s.awaitSet("set", "Ready", "AllReady")
	assert.EqualValues(t, 4, created.Load())
}

func TestADeletedSetOutlastsItsMachines(t *testing.T) {
	s := parallelSite(t)
	set := s.addSet("set", 2, s.spec())
	held := s.awaitLaunched(2)[0]
	s.report(held, "AgentReady", "Held")
	s.remove(set)
	s.await(held, "Released", "Held")
	s.awaitSet("set", "Ready", "Deleting")
	s.awaitCounts(0, 0, 0, 1)
	s.report(held, "!Held", "AgentDrained")
	s.awaitGone(set)
	assert.Empty(t, s.machines())
	assert.Zero(t, s.cloud.Live())
}

func TestAnOrphanCascadeKeepsTheMachines(t *testing.T) {
	s := parallelSite(t)
	set := s.addSet("set", 2, s.spec())
	names := s.awaitLaunched(2)
	s.remove(set, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	s.awaitGone(set)
	assert.Equal(t, names, s.awaitLaunched(2))
	assert.Empty(t, s.machine(names[0]).OwnerReferences)
	assert.Equal(t, 2, s.cloud.Live())
}

func TestAVanishedInstanceIsReplaced(t *testing.T) {
	s := parallelSite(t)
	s.addSet("set", 2, s.spec())
	names := s.awaitLaunched(2)
	s.cloud.Vanish(string(s.machine(names[0]).UID))
	s.cloud.SetState(string(s.machine(names[1]).UID), providerapi.StateTerminated)
	s.awaitLaunched(2, names...)
	s.AwaitEvent(names[0], "InstanceVanished", "no longer knows")
	s.AwaitEvent(names[1], "InstanceVanished", "terminated by someone else")
	assert.Equal(t, 4, s.cloud.TotalLaunches())
}
