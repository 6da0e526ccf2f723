package watchers

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Whatever happens to a poller, once all is calm it must know every listed target, and once the list is empty it
// must hold nothing.
func TestAnyHistoryEndsWithEveryTargetKnownAndNothingLeft(t *testing.T) {
	all := []thing{"a/1", "a/2", "b", "east:a", "east:b/1", "east:b/2", "east:c", "west:a", "west:b"}
	behaviours := []behaviour{
		nil, refuses, answers(Absent, 1), answers(Unknown, 0), answersAfter(400*time.Millisecond, Present),
		answersAfter(time.Hour, Present), fails(RetryAfter(3*time.Second, errDown)),
		func(context.Context) (State, int, error) { time.Sleep(3 * time.Second); return Absent, 0, nil },
	}
	tunings := rapid.Custom(func(t *rapid.T) Tuning {
		return Tuning{
			Interval: rapid.SampledFrom([]time.Duration{time.Second, 5 * time.Second}).Draw(t, "interval"), Concurrency: rapid.IntRange(1, 4).Draw(t, "concurrency"),
			Rate: rapid.SampledFrom([]float64{0, 1, 20}).Draw(t, "rate"), Spread: rapid.Bool().Draw(t, "spread"),
		}
	})
	type step struct {
		kind, choice int
		some         []thing
		tuning       Tuning
	}
	steps := rapid.Custom(func(t *rapid.T) step {
		return step{
			rapid.IntRange(0, 10).Draw(t, "kind"), rapid.IntRange(0, len(behaviours)-1).Draw(t, "choice"),
			rapid.SliceOfDistinct(rapid.SampledFrom(all), rapid.ID).Draw(t, "some"), tunings.Draw(t, "tuning"),
		}
	})
	rapid.Check(t, func(draws *rapid.T) {
		tuning, grouping, history := tunings.Draw(draws, "tuning"), rapid.IntRange(0, 2).Draw(draws, "grouping"), rapid.SliceOfN(steps, 20, 80).Draw(draws, "history")
		withRig(t, tuning, func(t *testing.T, r *rig) {
			// These stand for edits of the targets.
			intervals, edits := map[thing]time.Duration{}, map[thing]string{}
			edit := func(change func()) { r.mu.Lock(); defer r.mu.Unlock(); change() }
			r.config.Interval = func(target thing, _ Observation[int]) time.Duration { return intervals[target] }
			r.config.DependsOn = func(target thing) string { return edits[target] }
			if grouping > 0 {
				r.inGroups()
				r.config.Group = func(target thing) string { return target.GetNamespace() + edits[target+"'s group"] }
			}
			if grouping > 1 {
				r.config.Probe = r.probeThing
			}
			r.start()
			for _, s := range history {
				switch s.kind {
				case 0:
					r.lists(s.some...)
				case 1:
					r.set(behaviours[s.choice], s.some...)
				case 2:
					r.Tune(s.tuning)
				case 3:
					go func() { _ = r.Sweep(t.Context()) }()
				case 4:
					if s.choice == 0 {
						r.stop()
						r.start()
					}
				}
				for _, target := range s.some {
					switch s.kind {
					case 5:
						r.PollNow(target)
					case 6:
						go r.Refresh(t.Context(), target)
					case 7:
						r.Set(target, State(s.choice%3), s.choice)
					case 8:
						edit(func() {
							intervals[target] = []time.Duration{0, Paused, 300 * time.Millisecond, 7 * time.Second}[s.choice%4]
						})
					case 9:
						edit(func() { edits[target] = []string{"", "x", "y"}[s.choice%3] })
						r.Get(target)
					case 10:
						edit(func() { edits[target+"'s group"] = []string{"", "x"}[s.choice%2] })
					}
				}
				r.pass(time.Duration(s.choice%3) * 350 * time.Millisecond)
			}

			edit(func() { clear(intervals) })
			r.Tune(Tuning{Rate: 50, Concurrency: 2, Spread: r.currentTuning().Spread})
			r.lists(all...)
			r.set(answers(Present, 99), all...)
			r.pass(2 * time.Minute)
			known := maps.Collect(r.All())
			require.ElementsMatch(t, all, slices.Collect(maps.Keys(known)))
			for target, seen := range known {
				require.Equal(t, Observation[int]{State: Present, Last: Present, Value: 99, Since: seen.Since, At: seen.At}, seen, target)
				require.WithinDuration(t, time.Now(), seen.At, 3*time.Second, target)
			}

			r.lists()
			r.pass(time.Minute)
			assert.Subset(t, r.scrape(), map[string]float64{"present": 0, "absent": 0, "unknown": 0})
			s, p := &r.targets, &r.pools
			for i, left := range []int{
				s.live, len(s.byKey), len(s.byDependency), len(s.groups), len(s.inOrder), len(r.timetable.moments), len(r.abandoned),
				r.turns.callers.Len(), len(r.sweepers.contexts), len(p.namespaces), len(p.anyJob.places), len(p.urgentJob.places),
				p.fast, p.slow, len(p.demoting), p.responsive.slots + p.sluggish.slots + p.failing.slots,
				p.responsive.waiting + p.sluggish.waiting + p.failing.waiting,
			} {
				require.Zero(t, left, i)
			}
		})
	})
}
