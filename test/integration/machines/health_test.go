package machines

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func (s *site) watched(staleAfter, grace v1alpha1.Duration) v1alpha1.MachineSpec {
	spec := s.spec()
	spec.Health.Timing = v1alpha1.Timing{StaleAfter: staleAfter, DeletionGracePeriod: grace}
	return spec
}

func TestMarkRecoverReap(t *testing.T) {
	s := parallelSite(t)
	m := s.launch("m", s.watched("3s", "1h"))
	s.report("m", "AgentReady")
	s.await("m", "MarkedForDeletion", "HeartbeatStopped")
	// Another controller derives Ready from the mark, a moment later.
	assert.False(t, s.await("m", "Ready", "HeartbeatStopped").Is("Ready"))
	stop := s.beat("m")
	s.await("m", "MarkedForDeletion", "Recovered")
	s.await("m", "Ready", "Healthy")

	stop()
	s.Patch(m, `{"spec": {"health": {"deletionGracePeriod": "1s"}}}`)
	s.awaitGone(m)
	s.AwaitEvent("m", "Reaped", "AgentReady")
	assert.Zero(t, s.cloud.Live())
}

func TestALongUnhealthyMachineIsReapedUnlessHeld(t *testing.T) {
	s := parallelSite(t)
	s.launch("m", s.watched("5s", "2s"))
	s.Eventually("the mark", func() bool {
		s.report("m", "!AgentReady", "Held")
		return s.machine("m").Is("MarkedForDeletion")
	})
	s.Throughout(aWhile, "a held Machine stays", func() bool {
		s.report("m", "!AgentReady", "Held")
		return s.machine("m").DeletionTimestamp == nil
	})
	s.report("m", "!AgentReady", "!Held")
	s.AwaitEvent("m", "Reaped", "")
}

func TestTheBreakerStopsAMassReaping(t *testing.T) {
	s := parallelSite(t)
	set := s.addSet("set", 3, s.watched("3s", "4s"))
	names := s.awaitLaunched(3)
	for _, name := range names {
		s.report(name, "AgentReady")
	}
	s.awaitSet("set", "BreakerOpen", "TooManyStale")
	s.Throughout(2*aWhile, "nothing is deleted in an outage", func() bool { return s.cloud.Live() == 3 && s.cloud.TotalLaunches() == 3 })
	assert.True(t, s.machine(names[0]).Is("MarkedForDeletion"))
	s.Patch(set, `{"spec": {"maxStale": "100%"}}`)
	s.Eventually("the reaping", func() bool { return !s.Get(names[0], &v1alpha1.Machine{}) })
}

func TestARestartGivesAgentsTimeToReport(t *testing.T) {
	s := newSite(t)
	m := s.launch("m", s.watched("2s", "1h"))
	s.report("m", "AgentReady")
	s.await("m", "MarkedForDeletion", "HeartbeatStopped")
	var down time.Time
	restart(t, usual, func() {
		s.Patch(m, `{"spec": {"health": {"staleAfter": "6s", "deletionGracePeriod": "1s"}}}`)
		down = time.Now()
	})
	t.Parallel()
	s.AwaitEvent("m", "Reaped", "")
	events := s.Kubectl("get", "events.events.k8s.io", "--field-selector=reason=Reaped", "-o", "jsonpath={.items[0].eventTime}")
	assert.GreaterOrEqual(t, v1alpha1.Timestamp(events).Time().Sub(down), 6*time.Second, "the new operator must see the silence for itself")
}
