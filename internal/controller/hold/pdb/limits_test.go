package pdb

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
	"github.com/holdfast-operator/holdfast/watchers"
)

const poll = 2 * time.Second

// settle lets that time pass, reconciles with that observation until the pod is up to date, and returns the pod.
func (f *fixture) settle(d time.Duration, seen hold.Observation) *corev1.Pod {
	f.t.Helper()
	f.Clock.Step(d)
	for version, passes := "", 0; passes < 2 || version != fakepods.Get(f.Cluster, f.pod).ResourceVersion; passes++ {
		require.Less(f.t, passes, 10, "the pod is written again and again")
		version = fakepods.Get(f.Cluster, f.pod).ResourceVersion
		f.budgetsAfter(seen)
	}
	return fakepods.Get(f.Cluster, f.pod)
}

func (f *fixture) terminals(starts ...time.Time) hold.Observation {
	seen := f.InUse()
	seen.Value = nil
	for _, start := range starts {
		seen.Value = append(seen.Value, watchers.Session{Kind: watchers.SessionTerminal, Since: start})
	}
	return seen
}

func TestATrackerThatFlipsOnEveryPollSoonCausesNoWriteAndStaysHeld(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	flip := func() *corev1.Pod {
		f.settle(poll, f.InUse())
		return f.settle(poll, f.Idle())
	}
	for range 2 {
		flip()
		require.False(t, f.held(), "a person who comes and goes twice is not kept waiting")
	}
	flip()
	damped := flip()
	f.Events()
	for range 100 {
		require.Equal(t, damped.ResourceVersion, flip().ResourceVersion)
		require.Equal(t, 1, f.budgets())
	}
	assert.Empty(t, f.Events())
	assert.Equal(t, hold.ReasonFlapping, podstatus.Condition(damped, hold.ConditionHeld).Reason)
	assert.Equal(t, steadyPolls*poll, f.reconcile().RequeueAfter)

	f.settle(steadyPolls*poll, f.Idle())
	assert.False(t, f.held())
}

func TestLoginsThatWeSawAreNotTakenForFlapping(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	for i := range 10 {
		f.Patch(f.pod, fmt.Sprintf(`{"metadata": {"annotations": {%q: "[{\"user\": \"u%d\"}]"}}}`, hold.AnnotationVisits, i))
		f.settle(poll, f.InUse())
		f.settle(poll, f.Idle())
		require.False(t, f.held())
	}
}

func TestSessionsThatChangeOnEveryPollAreRewrittenRarely(t *testing.T) {
	for _, state := range []watchers.State{watchers.Present, watchers.Absent} {
		f := newFixture(t, fakepods.Pod("dev"))
		versions := map[string]bool{}
		var seen hold.Observation
		for range 150 {
			seen = f.terminals(f.Clock.Now())
			seen.State, seen.Last = state, state
			versions[f.settle(poll, seen).ResourceVersion] = true
		}
		assert.LessOrEqual(t, len(versions), 1+detailBurst+10, "in five minutes")

		report := hold.ReadReport(f.settle(detailEvery, seen))
		assert.Equal(t, seen.Value[0].Since, append(report.Sessions, report.IdleTerminals...)[0].Since, "the last answer is written in the end")
	}
}

func TestFailedPollsDoNotGetAroundTheDamping(t *testing.T) {
	pod := fakepods.Pod("dev")
	pod.Annotations = map[string]string{hold.AnnotationVisits: `[{"tty": true, "at": "2099-01-01T00:00:00Z"}]`}
	f := newFixture(t, pod)
	f.settle(poll, f.InUse())
	versions := map[string]bool{}
	for range 75 {
		idle, failed := f.terminals(f.Clock.Now()), f.Unreachable(watchers.Absent)
		idle.State, idle.Last, failed.Value = watchers.Absent, watchers.Absent, idle.Value
		versions[f.settle(poll, idle).ResourceVersion] = true
		versions[f.settle(poll, failed).ResourceVersion] = true
		require.Zero(t, f.budgets())
	}
	assert.LessOrEqual(t, len(versions), 1+detailBurst+10, "in five minutes")
}

func TestAnOldHoldGetsADeadlineThatLastsUntilTheWorkEnds(t *testing.T) {
	pod := fakepods.Pod("dev")
	pod.Annotations = map[string]string{hold.AnnotationMaxHold: "12h"}
	f := newFixture(t, pod)
	f.settle(0, f.InUse())
	f.Sync()
	assert.Equal(t, 12*time.Hour+time.Second, f.reconcile().RequeueAfter)
	f.Events()

	pod = f.settle(12*time.Hour+time.Second, f.InUse())
	assert.Equal(t, hold.CauseMaxHold, hold.ReadReport(pod).Drain.Cause)
	assert.Equal(t, []string{"MaxHoldReached: Since the hold is older than its maximum of 12h, the hold ends at 2030-01-02T01:00:02Z"}, f.Events())
	f.settle(time.Hour, f.InUse())
	assert.Equal(t, 1, f.budgets())

	for _, seen := range []hold.Observation{f.InUse(), {}, f.Unreachable(watchers.Unknown), f.InUse()} {
		f.settle(time.Second, seen)
		require.Zero(t, f.budgets(), "neither a restart nor a failed probe renews it")
	}
	assert.Nil(t, podstatus.Condition(f.settle(time.Hour, f.Idle()), hold.ConditionMaxHold))
	assert.Nil(t, hold.ReadReport(f.settle(time.Hour, f.InUse())).Drain)
	assert.True(t, f.held())
}

func TestAReleaseForOneHoldEndsWithThatWork(t *testing.T) {
	const once = `{"metadata": {"annotations": {"holdfast.dev/release": "once"}}}`
	f := newFixture(t, fakepods.Pod("dev"))
	first := f.Clock.Now().Add(time.Hour) // The node's clock is ahead.
	second := first.Add(time.Minute)
	f.settle(0, f.terminals(first))

	drain := podstatus.NewPatch(f.pod).Unlocked()
	drain.SetCondition(hold.StartDrain(f.pod, nil, "drainer", f.Clock.Now()))
	require.NoError(t, drain.Apply(t.Context(), f.Client))
	f.Patch(f.pod, once)
	for _, seen := range []hold.Observation{f.terminals(first), {}, f.Unreachable(watchers.Present), f.terminals(first, second)} {
		require.Contains(t, f.settle(time.Minute, seen).Annotations, hold.AnnotationRelease)
		require.Zero(t, f.budgets())
	}
	assert.NotContains(t, f.settle(time.Minute, f.terminals(second)).Annotations, hold.AnnotationRelease, "no poll found the pod idle")
	assert.True(t, f.held())

	f.Patch(f.pod, once)
	f.settle(time.Minute, f.terminals(second))
	assert.False(t, f.held())
	assert.NotContains(t, f.settle(time.Minute, f.Idle()).Annotations, hold.AnnotationRelease)
}

func TestWithNoDrainWaitingANewTerminalEndsAReleaseForOneHold(t *testing.T) {
	pod := fakepods.Pod("dev")
	pod.Annotations = map[string]string{hold.AnnotationRelease: hold.ReleaseOnce}
	f := newFixture(t, pod)
	seen := f.InUse()
	seen.Value = []watchers.Session{{Kind: watchers.SessionBusy}}
	f.settle(0, seen)
	f.settle(72*time.Hour, seen)
	require.False(t, f.held())

	seen.Value = append(seen.Value, f.terminals(f.Clock.Now()).Value...)
	assert.NotContains(t, f.settle(poll, seen).Annotations, hold.AnnotationRelease)
	assert.True(t, f.held())
}

func TestAnOrphanKeepsItsHoldAndItsSetsOptions(t *testing.T) {
	set := fakepods.Set("db", 1)
	set.Annotations = map[string]string{hold.AnnotationDrainDeadline: "3h"}
	f := newFixture(t, fakepods.PodOf(set, 0, "new"))
	require.NoError(t, f.API.Create(t.Context(), set))
	f.settle(0, f.InUse())

	require.NoError(t, f.API.Delete(t.Context(), set))
	for _, change := range []string{`{}`, `{"metadata": {"ownerReferences": null}}`} { // Our copy of the pod may lag.
		f.Patch(f.pod, change)
		assert.Equal(t, 3*time.Hour, hold.ReadReport(f.settle(time.Minute, f.InUse())).DrainDeadline.Duration)
		assert.Equal(t, 1, f.budgets())
	}

	f.Patch(f.pod, `{"metadata": {"labels": {"holdfast.dev/protect": "false"}}}`)
	assert.Empty(t, f.settle(time.Minute, f.InUse()).Annotations)
	assert.Zero(t, f.budgets())
}
