package watchers

import (
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSpreadEvensOutEverySweepButTheFirst(t *testing.T) {
	withRig(t, Tuning{Interval: 10 * time.Second, Spread: true}, func(t *testing.T, r *rig) {
		all := things("t", 100)
		r.lists(all...)
		r.start()
		assert.Len(t, r.published(), 100)
		r.world.Lock()
		clear(r.begun)
		r.world.Unlock()
		r.pass(time.Minute)
		assert.LessOrEqual(t, r.busiestSecond(all...), 11)
		for _, target := range all {
			assert.Equal(t, slices.Repeat([]time.Duration{10 * time.Second}, 5), r.gaps(target))
		}

		r.Tune(Tuning{Interval: time.Second})
		r.pass(time.Second)
		assert.Equal(t, r.lastProbed(all[0]), r.lastProbed(all[1]))
		assert.Empty(t, r.timetable.moments)
	})
}

func TestEachTargetHasTheIntervalChosenForIt(t *testing.T) {
	for name, spread := range map[string]bool{"spread": true, "not spread": false} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Tuning{Interval: time.Minute, Spread: spread}, func(t *testing.T, r *rig) {
				r.config.Interval = func(target thing, _ Observation[int]) time.Duration {
					if target == "panics" {
						panic("boom")
					}
					return map[thing]time.Duration{"quick": time.Second, "slow": 10 * time.Minute, "once": math.MaxInt64, "paused": Paused, "overdue": -time.Second}[target]
				}
				r.lists("quick", "slow", "once", "paused", "usual", "overdue", "panics")
				r.start()
				r.pass(time.Hour)
				for target, probes := range map[thing]int{"quick": 3601, "slow": 7, "once": 1, "paused": 0} {
					assert.Len(t, r.probed(target), probes, target)
				}
				for _, target := range []thing{"usual", "overdue", "panics"} {
					assert.InDelta(t, 64, len(r.probed(target)), 3, target)
				}
				assert.Zero(t, r.Get("paused"))
				r.PollNow("paused")
				r.pass(time.Hour)
				assert.Len(t, r.probed("paused"), 1)
			})
		})
	}
}

func TestTheIntervalFollowsTheLastObservationAndTheTarget(t *testing.T) {
	withRig(t, Tuning{Interval: time.Minute}, func(t *testing.T, r *rig) {
		var suspended atomic.Bool
		r.config.Interval = func(_ thing, last Observation[int]) time.Duration {
			switch {
			case suspended.Load():
				return Paused
			case last.State == Absent:
				return time.Second
			}
			return time.Hour
		}
		r.lists("a")
		r.set(answers(Absent, 0), "a")
		r.start()
		r.pass(2 * time.Second)
		r.set(nil, "a")
		r.pass(30 * time.Minute)
		assert.Len(t, r.probed("a"), 4)

		r.Set("a", Absent, 0)
		assert.Len(t, r.probed("a"), 5, "a second has long passed since the last probe")

		suspended.Store(true)
		r.pass(2 * time.Hour)
		assert.Len(t, r.probed("a"), 5)
		suspended.Store(false)
		r.pass(time.Minute)
		assert.Len(t, r.probed("a"), 6)
	})
}

func TestATargetWithItsOwnIntervalBacksOffFromThat(t *testing.T) {
	withRig(t, Tuning{Interval: time.Hour}, func(t *testing.T, r *rig) {
		r.config.Interval = func(thing, Observation[int]) time.Duration { return time.Second }
		r.lists("a")
		r.set(refuses, "a")
		r.start()
		r.pass(time.Minute)
		assert.GreaterOrEqual(t, slices.Min(r.gaps("a")), time.Second)
		assert.Equal(t, 8*time.Second, slices.Max(r.gaps("a")))
	})
}

func TestPausingEndsAWaitForATurn(t *testing.T) {
	withRig(t, Tuning{Rate: 0.01}, func(t *testing.T, r *rig) {
		var interval atomic.Int64
		r.config.Interval = func(thing, Observation[int]) time.Duration { return time.Duration(interval.Load()) }
		r.lists("a", "b")
		r.start()
		interval.Store(int64(Paused))
		r.pass(time.Hour)
		assert.Empty(t, r.probed("b"))
	})
}
