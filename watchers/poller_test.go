package watchers

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestPollerPublishesFullStateAtOnceThenOnlyChanges(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a", "b", "c")
		r.set(answers(Absent, 0), "b")
		r.set(refuses, "c")
		assert.True(t, r.NeedLeaderElection())
		started := time.Now()
		r.start()
		assert.ElementsMatch(t, []thing{"a", "b", "c"}, r.published())
		assert.Equal(t, Observation[int]{Err: errDown, Since: started, At: started}, r.Get("c"))

		r.pass(time.Minute)
		assert.Empty(t, r.published())

		r.set(answers(Present, 7), "a", "b")
		r.pass(2 * time.Second)
		assert.ElementsMatch(t, []thing{"a", "b"}, r.published())
		assert.Equal(t, Observation[int]{State: Present, Last: Present, Value: 7, Since: started, At: r.lastProbed("a")}, r.Get("a"))
		assert.True(t, r.Get("b").Since.After(started))
	})
}

func TestPollerWithoutEqualStoresValuesButPublishesOnlyStates(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.config.Equal = nil
		r.lists("a")
		r.start()
		r.published()
		r.set(answers(Present, 7), "a")
		r.pass(2 * time.Second)
		assert.Empty(t, r.published())
		assert.Equal(t, 7, r.Get("a").Value)
	})
}

func TestPollerTakesAPanickingEqualForAChange(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.config.Equal = func(int, int) bool { panic("boom") }
		r.lists("a")
		r.start()
		r.published()
		r.pass(2 * time.Second)
		assert.Equal(t, []thing{"a"}, r.published())
	})
}

func TestAFailedProbeIsUnknownAndKeepsWhatWasKnown(t *testing.T) {
	for reason, failure := range map[string]behaviour{
		"down":                 refuses,
		"no answer within 1s":  answersAfter(time.Hour, Absent),
		"Probe panicked: boom": func(context.Context) (State, int, error) { panic("boom") },
		"returned unknown":     answers(Unknown, 0),
		"returned State(9)":    answers(9, 0),
	} {
		t.Run(reason, func(t *testing.T) {
			withRig(t, Tuning{}, func(t *testing.T, r *rig) {
				r.lists("a")
				r.set(answers(Present, 7), "a")
				r.start()
				r.published()

				r.set(failure, "a")
				r.pass(3 * time.Second)
				got := r.Get("a")
				require.ErrorContains(t, got.Err, reason)
				r.pass(time.Minute)
				assert.Equal(t, Observation[int]{State: Unknown, Last: Present, Value: 7, Err: got.Err, Since: got.Since, At: r.Get("a").At}, r.Get("a"))
				assert.Equal(t, []thing{"a"}, r.published())
			})
		})
	}
}

func TestJitterOnlyShortensTheInterval(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a")
		r.start()
		r.pass(time.Minute)
		gaps := r.gaps("a")
		assert.LessOrEqual(t, slices.Max(gaps), 2*time.Second)
		assert.GreaterOrEqual(t, slices.Min(gaps), 1800*time.Millisecond)
		assert.NotEqual(t, slices.Min(gaps), slices.Max(gaps))
	})
}

func TestBackoffGrowsToItsCapAndEndsOnSuccess(t *testing.T) {
	for interval, limit := range map[time.Duration]time.Duration{
		time.Second: 8 * time.Second, 10 * time.Second: 30 * time.Second, 20 * time.Second: 30 * time.Second, time.Minute: time.Minute,
	} {
		t.Run(interval.String(), func(t *testing.T) {
			withRig(t, Tuning{Interval: interval}, func(t *testing.T, r *rig) {
				r.lists("bad", "good")
				r.set(refuses, "bad")
				r.start()
				r.pass(time.Hour)
				gaps := r.gaps("bad")
				assert.LessOrEqual(t, gaps[0], interval)
				assert.GreaterOrEqual(t, slices.Min(gaps), interval*9/10)
				assert.LessOrEqual(t, slices.Max(gaps), limit)
				assert.Greater(t, slices.Max(gaps), limit-interval)
				assert.LessOrEqual(t, slices.Max(r.gaps("good")), interval)

				r.set(nil, "bad")
				r.pass(limit + interval)
				gaps = r.gaps("bad")
				assert.LessOrEqual(t, gaps[len(gaps)-1], interval)
			})
		})
	}
}

func TestATargetThatLeavesIsPublishedAndForgotten(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a", "b")
		r.start()
		r.published()
		r.lists("b")
		r.pass(time.Minute)
		assert.Equal(t, []thing{"a"}, r.published())
		assert.Zero(t, r.Get("a"))
		assert.Len(t, r.probed("a"), 1)
	})
}

func TestANewUIDStartsAfresh(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a/old")
		r.set(answers(Present, 7), "a/old")
		r.set(refuses, "a/new")
		r.start()
		r.published()
		assert.Zero(t, r.Get("a/new"))

		r.lists("a/new")
		r.pass(2 * time.Second)
		assert.Equal(t, Unknown, r.Get("a/new").Last)
		assert.Zero(t, r.Get("a/old"))
		assert.Contains(t, r.published(), thing("a/new"))

		live := r.Get("a/new")
		r.PollNow("a/old")
		r.pass(time.Minute)
		live.At = r.lastProbed("a/new")
		assert.Equal(t, live, r.Get("a/new"), "a caller's stale copy disturbs nothing")
		events := r.published()
		assert.Equal(t, thing("a/new"), events[len(events)-1])
	})
}

func TestAFailedListKeepsTargetsPolledAndThePollerHealthy(t *testing.T) {
	for name, list := range map[string]func(context.Context) ([]thing, error){
		"error":    func(context.Context) ([]thing, error) { return nil, errDown },
		"panic":    func(context.Context) ([]thing, error) { panic("boom") },
		"exit":     func(context.Context) ([]thing, error) { runtime.Goexit(); return nil, nil },
		"deadline": func(ctx context.Context) ([]thing, error) { <-ctx.Done(); return nil, ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Tuning{}, func(t *testing.T, r *rig) {
				r.lists("a")
				r.start()
				r.listsWith(list)
				r.pass(5 * time.Minute)
				r.set(answers(Absent, 0), "a")
				r.pass(7 * time.Second)
				assert.Equal(t, Absent, r.Get("a").State)
				assert.NoError(t, r.Check(nil))
				assert.Positive(t, r.scrape()["poll_errors_total"])
			})
		})
	}
}

func TestCheckFailsWhileListIsStuck(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.pass(time.Hour)
		require.NoError(t, r.Check(nil), "a standby is healthy")
		release := make(chan struct{})
		var calls atomic.Int32
		r.listsWith(func(context.Context) ([]thing, error) { calls.Add(1); <-release; return nil, nil })
		r.start()
		r.pass(30 * time.Second)
		require.NoError(t, r.Check(nil))
		r.pass(10 * time.Second)
		assert.ErrorContains(t, r.Check(nil), "is stuck: List is 35s overdue")
		assert.EqualValues(t, 1, calls.Load())

		close(release)
		r.pass(0)
		assert.NoError(t, r.Check(nil))
	})
}

func TestCheckFailsWhenTheLoopCannotMove(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		clock := clocktesting.NewFakeClock(time.Now())
		r.config.Clock = clock
		r.start()
		r.mu.Lock()
		clock.Step(time.Minute)
		assert.ErrorContains(t, r.Check(nil), "the sweep is 58s overdue")
		r.mu.Unlock()
		r.pass(0)
		assert.NoError(t, r.Check(nil))
	})
}

func TestTheInjectedClockTimesSweepsAndDeadlines(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		clock := clocktesting.NewFakeClock(time.Unix(1000, 0))
		r.config.Clock = clock
		r.lists("a", "hung")
		r.set(answersAfter(24*time.Hour, Present), "hung")
		r.start()
		r.pass(time.Hour)
		assert.Len(t, r.probed("a"), 1)
		assert.Zero(t, r.Get("hung"))

		clock.Step(2 * time.Second)
		assert.Len(t, r.probed("a"), 2)
		require.ErrorIs(t, r.Get("hung").Err, context.DeadlineExceeded)
		assert.Equal(t, clock.Now(), r.Get("hung").Since)
	})
}

func TestTuningAppliesWithoutARestart(t *testing.T) {
	withRig(t, Tuning{Interval: time.Hour}, func(t *testing.T, r *rig) {
		r.lists("good", "bad")
		r.set(refuses, "bad")
		r.start()
		r.pass(time.Minute)
		r.Tune(Tuning{Interval: time.Second})
		assert.Len(t, r.probed("good", "bad"), 4, "a shorter interval applies at once, also under backoff")

		r.Tune(Tuning{Interval: time.Hour, Timeout: time.Minute})
		r.pass(50 * time.Minute)
		assert.Len(t, r.probed("good", "bad"), 4)
		assert.NoError(t, r.Check(nil))
		r.set(answersAfter(30*time.Second, Absent), "good")
		assert.Equal(t, Absent, r.Refresh(t.Context(), "good").State)
	})
}

func TestStartWaitsForItsProbesAndCanBeCalledAgain(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		var returned atomic.Bool
		r.lists("a")
		r.set(func(ctx context.Context) (State, int, error) {
			<-ctx.Done()
			time.Sleep(100 * time.Millisecond)
			returned.Store(true)
			return Unknown, 0, ctx.Err()
		}, "a")
		r.start()
		require.ErrorContains(t, r.Start(t.Context()), "already running")
		r.stop()
		assert.True(t, returned.Load())
		assert.Empty(t, r.published(), "stopping is not the target's failure")
		r.pass(time.Hour)
		assert.NoError(t, r.Check(nil))

		r.set(nil, "a")
		r.start()
		assert.Equal(t, []thing{"a"}, r.published())
	})
}

func TestPollerMetricsFollowTargetsAndVanishOnStop(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a", "b", "c", "d")
		r.set(answers(Absent, 0), "c")
		r.set(refuses, "d")
		r.start()
		assert.Equal(t, map[string]float64{
			"present": 2, "absent": 1, "unknown": 1, "poll_duration_seconds": 4, "poll_errors_total": 1,
			"last_sweep_timestamp_seconds": float64(time.Now().Unix()),
		}, r.scrape())
		r.lists("a")
		r.pass(2 * time.Second)
		assert.Subset(t, r.scrape(), map[string]float64{"present": 1, "absent": 0, "unknown": 0})
		r.stop()
		assert.Empty(t, r.scrape())
	})
}

func TestOnlyChangesToAndFromUnknownAreLoggedAtInfo(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a")
		r.start()
		for _, b := range []behaviour{answers(Absent, 0), refuses, answers(Present, 0)} {
			r.set(b, "a")
			r.pass(time.Minute)
		}
		require.Len(t, r.logs(), 2)
		assert.Contains(t, r.logs()[0], "became unknown")
		assert.Contains(t, r.logs()[1], "known again")
	})
}

func TestNewPollerNamesEveryBadField(t *testing.T) {
	_, err := NewPoller(Config[string, thing, int]{Group: thing.key, Tuning: Tuning{Interval: -1, Timeout: -1, Concurrency: -1, Rate: math.NaN(), Burst: -1}})
	for _, field := range []string{"Name", "Topic", "List", "Probe", "Interval", "Timeout", "Concurrency", "Rate", "Burst", "Group"} {
		assert.ErrorContains(t, err, field)
	}
}
