package machines

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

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

// outlastAReaping waits until a Machine of another namespace, which starts to fail now, has been reaped.
// Any that was marked earlier with the same timing, and that nothing protects, has been deleted by then.
func (s *site) outlastAReaping(staleAfter, grace v1alpha1.Duration) {
	s.Helper()
	control := newSite(s.T)
	m := control.launch("control", control.watched(staleAfter, grace))
	control.report("control", "!AgentReady", "AgentDrained")
	control.awaitGone(m)
}

func TestALongUnhealthyMachineIsReapedUnlessHeld(t *testing.T) {
	s := parallelSite(t)
	m := s.launch("m", s.watched("1s", "1s"))
	s.report("m", "!AgentReady", "Held")
	s.await("m", "MarkedForDeletion", "Unhealthy")
	s.outlastAReaping("1s", "1s")
	held := s.machine("m")
	require.Nil(t, held.DeletionTimestamp, "a held Machine was deleted")
	assert.Contains(t, held.Condition("MarkedForDeletion").Message, "someone is working on it")

	s.report("m", "!Held", "AgentDrained")
	s.awaitGone(m)
	s.AwaitEvent("m", "Reaped", "stayed unhealthy")
	assert.Zero(t, s.cloud.Live())
}

func TestTheBreakerStopsAMassReaping(t *testing.T) {
	s := parallelSite(t)
	// The grace period is long until the breaker is open, so that it does not matter how far apart the reports are.
	set := s.addSet("set", 3, s.watched("1s", "1h"))
	names := s.awaitLaunched(3)
	for _, name := range names {
		s.report(name, "AgentReady")
	}
	s.awaitSet("set", "BreakerOpen", "TooManyStale")
	var stale []client.Object
	for _, name := range names {
		m := s.await(name, "MarkedForDeletion", "HeartbeatStopped")
		s.Patch(m, `{"spec": {"health": {"deletionGracePeriod": "1s"}}}`)
		stale = append(stale, m)
	}
	s.outlastAReaping("1s", "1s")
	for _, name := range names {
		require.Nil(t, s.machine(name).DeletionTimestamp, "a Machine was deleted in an outage")
	}
	assert.Equal(t, 3, s.cloud.TotalLaunches())

	s.Patch(set, `{"spec": {"maxStale": "100%"}}`)
	s.awaitGone(stale...)
}

func TestARestartGivesAgentsTimeToReport(t *testing.T) {
	s := newSite(t)
	m := s.launch("m", s.watched("1s", "1h"))
	s.report("m", "AgentReady")
	s.await("m", "MarkedForDeletion", "HeartbeatStopped")
	var down time.Time
	restart(t, usual, func() {
		s.Patch(m, `{"spec": {"health": {"staleAfter": "4s", "deletionGracePeriod": "1s"}}}`)
		down = time.Now()
	})
	t.Parallel()
	s.awaitGone(m)
	s.AwaitEvent("m", "Reaped", "")
	events := s.Kubectl("get", "events.events.k8s.io", "--field-selector=reason=Reaped", "-o", "jsonpath={.items[0].eventTime}")
	assert.GreaterOrEqual(t, v1alpha1.Timestamp(events).Time().Sub(down), 4*time.Second, "the new operator must see the silence for itself")
}
