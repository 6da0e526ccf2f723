package heartbeats

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
)

// updated is a condition in Gardener's shape.
const updated = `{"status": {"conditions": [{"type": "Up", "status": "True", "reason": "Ok", "lastTransitionTime": "2026-01-01T00:00:00Z", "lastUpdateTime": %q}]}}`

func TestALastUpdateTimeThatStandsStillIsNoHeartbeat(t *testing.T) {
	f := parallelFleet(t)
	f.add(stamp(updated), "healthy", "sick")
	p := f.policy()
	assert.Contains(t, f.awaitReason(p, "StatusOnly"), "Only the status counts in condition Up")
	f.AwaitEvent(p.Name, "StatusOnly", "")
	f.stays("healthy sick")
	f.set(down, "sick")
	f.stays("healthy")
}

func TestALastUpdateTimeThatAdvancesRegularlyIsAHeartbeat(t *testing.T) {
	f := parallelFleet(t)
	f.add(stamp(updated), "a", "b", "dead")
	p := f.policy(timing("3s", "1s"), func(s *spec) { s.MaxStale = count(1) })
	f.awaitReason(p, "StatusOnly")
	f.beat(updated, "a", "b")
	f.await("a b")
	f.awaitReason(p, "NoWarnings")
}

func TestASlowFleetIsReportedAndLosesNothing(t *testing.T) {
	f := parallelFleet(t)
	f.add(stamp(lastSynced), "a", "b", "c", "dead")
	stop := f.beatEvery(5*time.Second, lastSynced, "a", "b", "c")
	p := f.policy(byField(".status.lastSynced"), timing("2s", "0s"))
	assert.Contains(t, f.awaitReason(p, "SlowHeartbeats"), "slower than staleAfter (2s), so nothing is deleted")
	f.await("a b c dead*")
	f.Throughout(6*time.Second, "the dead object to stay", func() bool { return len(f.list()) == 4 })

	stop()
	f.beat(lastSynced, "a", "b", "c")
	f.awaitReason(p, "Observing")
	f.await("a b c")
}

func TestAScanIntervalThatIsTooLongIsReported(t *testing.T) {
	f := newFleet(t)
	f.add(up, "a")
	p := f.policy()
	f.awaitReason(p, "NoWarnings")
	require.NoError(t, operator.WriteSettings("watchers: {heartbeat: {interval: 1s, timeout: 30s}}"))
	defer func() { require.NoError(t, operator.WriteSettings(fastScans)) }()
	assert.Contains(t, f.awaitReason(p, "ScanIntervalTooLong"), "(watchers.heartbeat.interval, 1s) is more than half of staleAfter (1s)")
}

func TestAConditionThatIsBadWhenTrue(t *testing.T) {
	const deadlock = `{"status": {"conditions": [{"type": "KernelDeadlock", "status": %q}]}}`
	f := parallelFleet(t)
	f.add("{}", "a", "b", "c")
	p := f.policy(func(s *spec) {
		s.Heartbeat, s.MaxStale = v1alpha1.HeartbeatSource{Unhealthy: []v1alpha1.UnhealthyCondition{{Type: "KernelDeadlock"}}}, count(1)
	})
	assert.Contains(t, f.awaitReason(p, "ConditionNotSeen"), "KernelDeadlock")
	f.set(fmt.Sprintf(deadlock, "False"), "a")
	f.awaitReason(p, "NoWarnings")
	f.stays("a b c")

	f.set(annotation("holdfast.dev/exempt", "true"), "b", "c")
	f.set(fmt.Sprintf(deadlock, "True"), "b", "c")
	f.Patch(p, `{"spec": {"maxStale": 0}}`)
	f.awaitStatus(p, "the edit", func(s status) bool { return s.Exempt == 2 })
	f.set(annotation("holdfast.dev/exempt", "false"), "c")
	f.awaitReason(p, "TooManyStale")
	f.stays("a b c*")

	f.Patch(p, `{"spec": {"maxStale": 1}}`)
	f.stays("a b")
	f.AwaitEvent(p.Name, "Reaped", "/c: condition KernelDeadlock=True has stayed unhealthy")
}

func TestALeaseOfAnotherNameInAnotherNamespace(t *testing.T) {
	f, leases := parallelFleet(t), newFleet(t)
	leases.apiVersion, leases.kind = "coordination.k8s.io/v1", "Lease"
	f.add("{}", "a", "b", "dead")
	name := func(object string) string { return f.Namespace + ".agent-" + object }
	leases.add(stamp(renewed), name("a"), name("b"), name("dead"), "dead")
	leases.beat(renewed, name("a"), name("b"), "dead")
	f.policy(timing("3s", "1s"), func(s *spec) {
		s.Heartbeat, s.MaxStale = v1alpha1.HeartbeatSource{Lease: &v1alpha1.LeaseSource{Name: "{namespace}.agent-{name}", Namespace: leases.Namespace}}, count(1)
	})
	f.await("a b")
}

func TestAnObjectThatCanHaveNoLeaseIsLeftAlone(t *testing.T) {
	f := parallelFleet(t)
	f.add("{}", f.Namespace, "east.example.com")
	leasesIn(t, f.Namespace).add(stamp(renewed), "agent")
	byLease := func(lease v1alpha1.LeaseSource) func(*spec) {
		return func(s *spec) { s.Heartbeat, s.FirstHeartbeatTimeout = v1alpha1.HeartbeatSource{Lease: &lease}, "1s" }
	}
	f.policy(noBreaker, byLease(v1alpha1.LeaseSource{Name: "agent", Namespace: "{name}"}))
	f.stays("east.example.com")
	f.AwaitEvent("east.example.com", "HeartbeatUnreadable", "not a valid namespace")

	assert.ErrorContains(t, f.API.Create(t.Context(), f.draft(byLease(v1alpha1.LeaseSource{Name: "{uid}"})), client.DryRunAll), "spec.heartbeat.lease.name")
}

func TestTheMarkAndItsEventsGiveTheRealTimeOfDeletion(t *testing.T) {
	f := parallelFleet(t)
	f.add(down, "a", "b", "c")
	p := f.policy(timing("1s", "1h"), func(s *spec) { s.MaxStale = count(1) })
	f.AwaitEvent("c", "MarkedForDeletion", "no time of deletion while HeartbeatPolicy "+p.Name+" has its breaker open")
	// This takes seconds, so a time that is counted from the mark, and not from the recovery, is too early.
	f.stays("a* b* c*")

	recovered := time.Now().Truncate(time.Second)
	f.set(up, "a", "b")
	f.AwaitEvent("c", "DeletionScheduled", "at the earliest")
	c := f.object("c")
	require.True(t, f.Get("c", c))
	mark, _ := heartbeat.ReadMark(c)
	assert.WithinRange(t, mark.NotBefore, recovered.Add(time.Hour), time.Now().Add(time.Hour))
	f.AwaitEvent("c", "DeletionScheduled", "at the earliest, at "+mark.NotBefore.Format(time.RFC3339))
}
