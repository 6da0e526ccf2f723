package pdb

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
	"github.com/holdfast-operator/holdfast/watchers"
)

func (f *fixture) holdFor(d time.Duration) {
	f.Patch(f.pod, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, hold.AnnotationHoldUntil, hold.Timestamp(f.Clock.Now().Add(d))))
}

// drain records a refused eviction, and returns when its deadline began.
func (f *fixture) drain() time.Time {
	pod := fakepods.Get(f.Cluster, f.pod)
	patch, start := podstatus.NewPatch(pod), hold.StartDrain(pod, nil, "drainer", f.Clock.Now())
	patch.SetCondition(start)
	require.NoError(f.t, patch.Apply(f.t.Context(), f.Client))
	return start.LastTransitionTime.Time
}

func TestAHoldByHandEndsAtItsTimeOrTheMaximum(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	f.holdFor(time.Hour)
	f.settle(0, f.Idle())
	require.True(t, f.held())
	assert.Equal(t, time.Hour, f.reconcile().RequeueAfter)
	f.settle(time.Hour, f.Idle())
	assert.False(t, f.held())

	f.holdFor(1000 * time.Hour)
	f.settle(0, f.Idle())
	f.settle(24*time.Hour-time.Second, f.Idle())
	assert.True(t, f.held())
	f.settle(time.Second, f.Idle())
	assert.False(t, f.held(), "the maximum counts from when the time was first seen")
	assert.Zero(t, f.budgets())
}

func TestAHoldByHandOnAPodWithNoTrackerStillEnds(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	failing := f.Unreachable(watchers.Unknown)
	f.holdFor(time.Minute)
	f.settle(0, failing)
	require.True(t, f.held())
	f.settle(time.Minute, failing)
	assert.False(t, f.held())
	assert.Zero(t, f.budgets())
}

func TestADrainWaitsForAHoldByHandWithinTheMaximum(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	f.holdFor(5 * time.Hour)
	until := f.Clock.Now().Add(5 * time.Hour)
	began := f.drain()
	assert.Equal(t, until, hold.ReadReport(f.settle(0, f.Idle())).Drain.Deadline)

	f.Clock.Step(4 * time.Hour)
	f.holdFor(23 * time.Hour)
	assert.Equal(t, began.Add(24*time.Hour), hold.ReadReport(f.settle(0, f.Idle())).Drain.Deadline)
	f.settle(21*time.Hour, f.Idle())
	assert.False(t, f.held())
}

func TestEachRequestFromInsideAddsItsTimeOnce(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	seen := f.InUse()
	ask := func(text string) {
		seen.Value = append(seen.Value, watchers.Session{Kind: watchers.SessionExtension, Command: text, Since: f.Clock.Now()})
	}
	ask("5h")
	f.settle(time.Minute, seen)
	began := f.drain()
	allowed := func() time.Duration { return hold.ReadReport(f.settle(time.Minute, seen)).Drain.Deadline.Sub(began) }
	assert.Equal(t, time.Hour, allowed(), "that request came before the deadline")

	ask("30m")
	assert.Equal(t, 90*time.Minute, allowed())
	assert.Equal(t, 90*time.Minute, allowed())
	ask("-2h")
	ask("soon")
	assert.Equal(t, 90*time.Minute, allowed())
	ask("100d")
	assert.Equal(t, 24*time.Hour, allowed())
	assert.Len(t, hold.ReadReport(f.settle(0, seen)).Sessions, 1, "a request is no session")
}

func TestTheLastActivity(t *testing.T) {
	pod := fakepods.Pod("dev")
	pod.CreationTimestamp = metav1.Date(2029, 1, 1, 0, 0, 0, 0, time.UTC)
	f := newFixture(t, pod)
	activity := func(after time.Duration, seen hold.Observation) hold.Activity {
		return hold.ActivityOf(f.settle(after, seen))
	}
	assert.Equal(t, hold.Activity{IdleSince: pod.CreationTimestamp.Time, Never: true}, activity(0, f.Idle()))
	assert.Equal(t, hold.Activity{Now: true}, activity(0, f.InUse()))
	loggedOut := activity(time.Hour, f.Idle())
	assert.Equal(t, hold.Activity{IdleSince: f.Clock.Now()}, loggedOut)

	f.holdFor(time.Hour)
	assert.Equal(t, loggedOut, activity(time.Minute, f.Idle()))
	assert.Equal(t, loggedOut, activity(time.Hour, f.Idle()), "a hold by hand is no activity")

	leftOpen := f.Idle()
	leftOpen.Value = f.InUse().Value
	f.settle(0, f.InUse())
	leftOpen.Value[0].LastActive = f.Clock.Now()
	assert.Equal(t, hold.Activity{IdleSince: f.Clock.Now()}, activity(time.Hour, leftOpen), "the hold outlasts the activity by the idle timeout")

	assert.Zero(t, activity(time.Minute, hold.Observation{Last: watchers.Absent, Since: f.Clock.Now()}), "the tracker does not answer")

	f.Patch(pod, `{"metadata": {"annotations": {"holdfast.dev/release": "true"}}}`)
	assert.Zero(t, activity(0, f.Idle()))
	f.Patch(pod, `{"metadata": {"annotations": null}}`)
	unwatched := activity(time.Hour, f.Idle())
	assert.Equal(t, f.Clock.Now(), unwatched.IdleSince, "nobody looked while it was released")
}

func TestAPodThatOptsInLateIsNotIdleSinceItsCreation(t *testing.T) {
	pod := fakepods.Pod("dev")
	f := newFixture(t, pod)
	pod = fakepods.Get(f.Cluster, pod)
	pod.CreationTimestamp = metav1.NewTime(f.Clock.Now().Add(-time.Hour))
	patch := podstatus.NewPatch(pod)
	hold.SetWatchedSince(patch, pod, f.Clock.Now())
	require.NoError(t, patch.Apply(t.Context(), f.Client))
	assert.Equal(t, hold.Activity{IdleSince: f.Clock.Now(), Never: true}, hold.ActivityOf(f.settle(time.Hour, f.Idle())))
}

func TestAServerThatWasStillStartingGetsToSayWhatIsWrong(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	seen := f.Unreachable(watchers.Unknown)
	recorded := func(cause string) string {
		seen.Err = errors.New(cause)
		return podstatus.Condition(f.settle(causeEvery, seen), hold.ConditionUnreachable).Message
	}
	const refused, forbidden = "cannot connect to http://pod: refused", "http://pod answered HTTP 403"
	assert.Equal(t, refused, recorded(refused))
	assert.Equal(t, causeEvery, f.reconcile().RequeueAfter)
	assert.Equal(t, forbidden, recorded(forbidden))
	assert.Equal(t, forbidden, recorded("http://pod answered HTTP 500: some new words"))
}
