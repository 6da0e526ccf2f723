package watchers

import (
	"context"
	"maps"
	"net/url"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/holdfast-operator/holdfast/bus"
)

func TestSweepReturnsWhenEveryTargetIsRecorded(t *testing.T) {
	for name, running := range map[string]bool{"running": true, "not started": false} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Tuning{Interval: time.Hour, Concurrency: 2}, func(t *testing.T, r *rig) {
				r.config.Interval = func(target thing, _ Observation[int]) time.Duration {
					return map[thing]time.Duration{"paused": Paused, "b": 24 * time.Hour}[target]
				}
				r.lists("a", "b", "gone")
				r.set(refuses, "a")
				if running {
					r.start()
				}
				require.NoError(t, r.Sweep(t.Context()), "a failed probe is an observation")

				r.lists("a", "b", "c", "d", "paused")
				r.set(answersAfter(100*time.Millisecond, Absent), "a", "b", "c", "d")
				began := time.Now()
				require.NoError(t, r.Sweep(t.Context()))
				states := map[thing]State{}
				for target, seen := range r.All() {
					states[target] = seen.State
				}
				assert.Equal(t, map[thing]State{"a": Absent, "b": Absent, "c": Absent, "d": Absent, "paused": Unknown}, states)
				assert.Equal(t, 200*time.Millisecond, time.Since(began))
				assert.Equal(t, running, r.Running())
			})
		})
	}
}

func TestSweepReportsAFailedListAndAnEndedContext(t *testing.T) {
	withRig(t, Tuning{Rate: 1}, func(t *testing.T, r *rig) {
		r.lists("a", "b", "c")
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, r.Sweep(ctx), context.DeadlineExceeded)
		assert.Len(t, r.published(), 2)

		r.listsWith(func(context.Context) ([]thing, error) { return nil, errDown })
		require.ErrorIs(t, r.Sweep(t.Context()), errDown)
		assert.Len(t, r.published(), 1, "the known targets are still probed")
	})
}

func TestSweepDoesTheWorkOfASweepThatIsWaiting(t *testing.T) {
	withRig(t, Tuning{Rate: 10, Interval: time.Hour}, func(t *testing.T, r *rig) {
		all := things("t", 50)
		r.lists(all...)
		r.start()
		require.NoError(t, r.Sweep(t.Context()))
		r.pass(time.Minute)
		assert.Len(t, r.probed(all...), 51)
	})
}

func TestSweepFailsIfThePollerStops(t *testing.T) {
	withRig(t, Tuning{Rate: 1}, func(t *testing.T, r *rig) {
		all := things("t", 50)
		r.lists(all...)
		r.start()
		time.AfterFunc(1500*time.Millisecond, r.stop)
		require.ErrorIs(t, r.Sweep(t.Context()), errStopped)
		r.pass(time.Minute)
		assert.Len(t, r.probed(all...), 2)
	})
}

func TestASweepOutlivesAnotherWhoseProbesItShared(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a", "b")
		r.set(answersAfter(500*time.Millisecond, Present), "a", "b")
		ctx, cancel := context.WithTimeout(t.Context(), 700*time.Millisecond)
		defer cancel()
		go func() { _ = r.Sweep(ctx) }()
		r.pass(time.Millisecond)
		r.set(answersAfter(500*time.Millisecond, Absent), "a", "b")
		require.NoError(t, r.Sweep(t.Context()))
		assert.Equal(t, []State{Absent, Absent}, []State{r.Get("a").State, r.Get("b").State})
	})
}

func TestATargetThatCausesAPanicHidesNoOther(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.config.DependsOn = func(target thing) string { return string(target[1]) }
		r.lists("a1", "b", "c1", "d")
		r.set(fails((*url.Error)(nil)), "a1")
		r.start()
		assert.ErrorContains(t, r.Get("a1").Err, "Probe panicked")
		assert.Equal(t, Present, r.Get("c1").State)
		require.ErrorContains(t, r.Sweep(t.Context()), "index out of range")
	})
}

func TestTheBodyOfAllMayCallThePoller(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a", "b")
		r.start()
		for target := range r.All() {
			r.Set(target+"2", Absent, 0)
		}
		assert.Len(t, maps.Collect(r.All()), 4)
	})
}

func TestAProbeThatEndsItsGoroutineIsUnknown(t *testing.T) {
	withRig(t, Tuning{Concurrency: 1}, func(t *testing.T, r *rig) {
		r.lists("exits", "b")
		r.set(func(context.Context) (State, int, error) { runtime.Goexit(); return Absent, 0, nil }, "exits")
		r.start()
		assert.ErrorIs(t, r.Get("exits").Err, errProbeExited)
		assert.Equal(t, Present, r.Get("b").State)
	})
}

func TestEveryReplicaNeedsNoLeader(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.config.EveryReplica = true
		assert.False(t, r.NeedLeaderElection())
	})
}

// This runs outside a synctest bubble, as the test of someone who injects a clock would.
func TestSteppingAFakeClockDoesNotTimeOutAHealthyProbe(t *testing.T) {
	clock, began, stepped := clocktesting.NewFakeClock(time.Now()), make(chan struct{}), make(chan struct{})
	topic := bus.NewTopic(t.Name(), thing.key)
	events := topic.Subscribe("test").Events(t.Context())
	probes := 0
	poller, err := NewPoller(Config[string, thing, int]{
		Name: t.Name(), Topic: topic, Clock: clock, Equal: func(a, b int) bool { return a == b },
		List: func(context.Context) ([]thing, error) { return []thing{"a"}, nil },
		Probe: func(context.Context, thing) (State, int, error) {
			if probes++; probes <= 100 {
				began <- struct{}{}
				<-stepped
			}
			return Present, probes, nil
		},
	})
	require.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { assert.NoError(t, poller.Start(t.Context())) })
	for range 100 {
		<-began
		clock.Step(time.Minute)
		poller.PollNow("a")
		stepped <- struct{}{}
		<-events
		require.NoError(t, poller.Get("a").Err)
	}
}
