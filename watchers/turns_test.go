package watchers

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
)

// busiestSecond returns the most probes of the targets that began within any second.
func (r *rig) busiestSecond(targets ...thing) (most int) {
	times := r.probed(targets...)
	slices.SortFunc(times, time.Time.Compare)
	for i, from := range times {
		end, _ := slices.BinarySearchFunc(times, from.Add(time.Second-time.Microsecond), time.Time.Compare)
		most = max(most, end-i)
	}
	return most
}

func TestRateLimitsEveryKindOfProbeAndMakesNothingUnknown(t *testing.T) {
	withRig(t, Tuning{Rate: 10, Timeout: 50 * time.Millisecond}, func(t *testing.T, r *rig) {
		all := things("t", 100)
		r.lists(all...)
		r.start()
		var callers sync.WaitGroup
		for _, target := range all[:30] {
			r.PollNow(target)
			callers.Go(func() { assert.Equal(t, Present, r.Refresh(t.Context(), target).State) })
		}
		callers.Go(func() { assert.NoError(t, r.Sweep(t.Context())) })
		callers.Wait()
		r.pass(time.Minute)
		assert.Equal(t, 10, r.busiestSecond(all...))
		assert.ElementsMatch(t, all, r.published())
		assert.Zero(t, r.scrape()["poll_errors_total"])
		assert.LessOrEqual(t, r.longestWait(time.Now().Add(-30*time.Second), all...), 12*time.Second, "a round, and the wait for a sweep")
	})
}

func TestBurstAllowsThatManyAtOnceAndTuneAddsNoMore(t *testing.T) {
	withRig(t, Tuning{Rate: 0.5, Burst: 5}, func(t *testing.T, r *rig) {
		all := things("t", 20)
		r.lists(all...)
		r.start()
		r.Tune(Tuning{Rate: 0.5, Burst: 5, Timeout: time.Minute})
		assert.Len(t, r.probed(all...), 5)
		r.pass(2 * time.Second)
		assert.Len(t, r.probed(all...), 6)
		r.Tune(Tuning{Rate: 4, Interval: time.Hour})
		r.pass(time.Second)
		assert.Len(t, r.probed(all...), 10)
		r.Tune(Tuning{Interval: time.Hour})
		assert.Len(t, r.published(), 20)
	})
}

func TestARateThatIsNoLimitIsNone(t *testing.T) {
	for _, none := range []float64{0, -1, math.NaN(), math.Inf(1), float64(rate.Inf)} {
		assert.Zero(t, Tuning{Rate: none}.withDefaults().Rate, none)
	}
}

func TestRefreshAndThenPollNowGoAheadOfEveryNamespace(t *testing.T) {
	withRig(t, Tuning{Rate: 10, Interval: time.Hour}, func(t *testing.T, r *rig) {
		r.lists(tenants("n", 20, 10)...)
		began := time.Now()
		r.start()
		go func() { _ = r.Sweep(t.Context()) }()
		r.pass(0)
		r.PollNow("n18:9")
		r.PollNow("n19:9")
		assert.Equal(t, Present, r.Refresh(t.Context(), "n17:9").State)
		r.pass(time.Second)
		for i, target := range []thing{"n17:9", "n18:9", "n19:9"} {
			assert.WithinDuration(t, began.Add(time.Duration(i+1)*100*time.Millisecond), r.lastProbed(target), time.Microsecond)
		}
	})
}

func TestNoTargetStarvesUnderARate(t *testing.T) {
	for name, flood := range map[string]func(*rig, thing){
		"nothing": func(*rig, thing) {},
		"PollNow": (*rig).PollNow,
		"Refresh": func(r *rig, target thing) { r.Refresh(r.t.Context(), target) },
		"both":    func(r *rig, target thing) { r.PollNow(target); r.Refresh(r.t.Context(), target) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Tuning{Rate: 10}, func(t *testing.T, r *rig) {
				failing, slow, healthy, hot := things("failing", 80), things("a:slow", 20), tenants("good", 2, 10), things("good0:hot", 8)
				r.lists(slices.Concat(failing, slow, healthy, hot)...)
				r.set(refuses, failing...)
				r.set(answersAfter(300*time.Millisecond, Present), slow...)
				r.set(answersAfter(200*time.Millisecond, Present), hot...)
				r.start()
				for _, target := range hot {
					go func() {
						for sleepUntil(r.config.Clock, time.Now().Add(150*time.Millisecond), t.Context().Done()) {
							flood(r, target)
						}
					}()
				}
				r.PollNow("good1:0")
				from := time.Now()
				r.pass(20 * time.Minute)
				assert.Less(t, r.longestWait(from, slices.Concat(slow, healthy)...), 90*time.Second)
				assert.Less(t, r.longestWait(from, failing...), 5*time.Minute)
			})
		})
	}
}

func TestACallerWhoGivesUpWaitingUsesNoTurn(t *testing.T) {
	withRig(t, Tuning{Rate: 1}, func(t *testing.T, r *rig) {
		require.Equal(t, Present, r.Refresh(t.Context(), "a").State)
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, r.Refresh(ctx, "b").Err, context.DeadlineExceeded)
		assert.Empty(t, r.probed("b"))
		assert.Equal(t, Present, r.Refresh(t.Context(), "c").State, "a standby keeps to the rate too")
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestARefreshThatWaitsOutlivesThePoller(t *testing.T) {
	withRig(t, Tuning{Rate: 0.1}, func(t *testing.T, r *rig) {
		r.lists("a")
		r.start()
		time.AfterFunc(time.Second, r.stop)
		assert.Equal(t, Present, r.Refresh(t.Context(), "a").State)
		assert.Zero(t, r.Get("a"))
	})
}

func TestRetryAfterPausesEverythingAndThenRetries(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		listed := 0
		r.listsWith(func(context.Context) ([]thing, error) { listed++; return []thing{"a", "b"}, nil })
		r.start()
		r.published()
		r.set(fails(fmt.Errorf("wrapped: %w", RetryAfter(time.Hour, errDown))), "a")
		resumes := time.Now().Add(time.Hour)
		require.ErrorIs(t, r.Refresh(t.Context(), "a").Err, errDown)
		r.set(nil, "a")
		r.PollNow("b")
		go r.Refresh(t.Context(), "c")

		r.pass(time.Hour - time.Nanosecond)
		assert.Len(t, r.probed("a", "b", "c"), 3)
		assert.Equal(t, 1, listed)
		assert.Equal(t, Present, r.Get("b").State)
		assert.NoError(t, r.Check(nil))
		assert.Contains(t, r.logs()[0], `"for"="1h0m0s"`)

		r.pass(time.Nanosecond)
		for _, target := range []thing{"a", "b", "c"} {
			assert.Equal(t, resumes, r.lastProbed(target), target)
			assert.Equal(t, Present, r.Get(target).State)
		}
	})
}

func TestRetryAfterIsObeyedFromAnywhereWithinItsLimits(t *testing.T) {
	throttled := RetryAfter(time.Minute, nil)
	for name, c := range map[string]struct {
		arrange func(*rig)
		pause   time.Duration
	}{
		"List":       {func(r *rig) { r.listsWith(func(context.Context) ([]thing, error) { return nil, throttled }) }, time.Minute},
		"a group":    {func(r *rig) { r.inGroups(); r.set(fails(throttled), "group") }, time.Minute},
		"one answer": {func(r *rig) { r.inGroups(); r.set(fails(throttled), "a") }, time.Minute},
		"a late probe": {func(r *rig) {
			r.set(func(context.Context) (State, int, error) {
				time.Sleep(1500 * time.Millisecond)
				return Unknown, 0, throttled
			}, "a")
		}, time.Minute + 1500*time.Millisecond},
		"centuries":  {func(r *rig) { r.set(fails(RetryAfter(math.MaxInt64, errDown)), "a") }, 24 * time.Hour},
		"a past one": {func(r *rig) { r.set(fails(RetryAfter(-time.Minute, errDown)), "a") }, 1500 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Tuning{Interval: 48 * time.Hour}, func(t *testing.T, r *rig) {
				r.lists("a")
				c.arrange(r)
				began := time.Now()
				r.start()
				r.pass(1500 * time.Millisecond)
				r.set(nil, "a", "group")
				assert.Equal(t, Present, r.Refresh(t.Context(), "b").State)
				assert.Equal(t, c.pause, time.Since(began))
			})
		})
	}
}

func TestRetryAfterAloneGetsEveryTargetReadUnderAQuota(t *testing.T) {
	for _, interval := range []time.Duration{2 * time.Second, time.Hour} {
		t.Run(interval.String(), func(t *testing.T) {
			withRig(t, Tuning{Interval: interval}, func(t *testing.T, r *rig) {
				all, quota := things("t", 100), rate.NewLimiter(10, 10)
				r.lists(all...)
				r.set(func(context.Context) (State, int, error) {
					if time.Sleep(5 * time.Millisecond); !quota.Allow() {
						return Unknown, 0, RetryAfter(time.Second, errDown)
					}
					return Present, 0, nil
				}, all...)
				r.start()
				r.pass(time.Minute)
				for _, target := range all {
					assert.Equal(t, Present, r.Get(target).Last, target)
				}
				assert.Less(t, r.scrape()["poll_errors_total"], 250.0)
			})
		})
	}
}

func TestAPauseOutlastsARestart(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.set(fails(RetryAfter(time.Minute, errDown)), "a")
		r.Refresh(t.Context(), "a")
		r.lists("b")
		r.start()
		_, _, listed := r.Lookup("b")
		assert.False(t, listed)
		r.pass(time.Minute)
		assert.Equal(t, Present, r.Get("b").State)
	})
}

func TestCallsThatWaitedForAbandonedOnesKeepToTheRate(t *testing.T) {
	withRig(t, Tuning{Rate: 10, Timeout: time.Minute, Interval: time.Hour}, func(t *testing.T, r *rig) {
		all, release := things("t", 20), make(chan struct{})
		r.lists(all...)
		r.set(func(context.Context) (State, int, error) { <-release; return Present, 0, nil }, all...)
		r.start()
		r.pass(2 * time.Minute)
		r.pollAll()
		r.pass(10 * time.Second)
		close(release)
		r.pass(10 * time.Second)
		assert.Len(t, r.probed(all...), 40)
		assert.Equal(t, 10, r.busiestSecond(all...))
	})
}

func TestATargetThatIsAlwaysRefusedBacksOff(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a", "b")
		r.set(fails(RetryAfter(time.Millisecond, errDown)), "a")
		r.start()
		r.pass(time.Minute)
		assert.Less(t, len(r.probed("a")), 12)
		assert.GreaterOrEqual(t, len(r.probed("b")), 30)
	})
}
