package watchers

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneCallProbesEachGroupAndTakesOneTurn(t *testing.T) {
	for name, spread := range map[string]bool{"spread": true, "not spread": false} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Tuning{Rate: 1, Burst: 2, Interval: time.Minute, Spread: spread}, func(t *testing.T, r *rig) {
				r.inGroups()
				east, west := things("east:", 3*batch), things("west:", 3)
				r.lists(slices.Concat(east, west)...)
				r.start()
				assert.Equal(t, [][]thing{west, east}, sortedBySize(r.called()))
				assert.Len(t, r.published(), len(east)+len(west))
				r.pass(time.Minute)
				calls := sortedBySize(r.called())
				require.Len(t, calls, 2)
				assert.ElementsMatch(t, west, calls[0])
				assert.Len(t, calls[1], len(east))
				assert.Empty(t, r.published())
			})
		})
	}
}

func sortedBySize(calls [][]thing) [][]thing {
	return slices.SortedFunc(slices.Values(calls), func(a, b []thing) int { return len(a) - len(b) })
}

func TestAFailedOrPartialAnswerIsNeverAbsent(t *testing.T) {
	for cause, c := range map[string]struct {
		target thing
		behave behaviour
	}{
		"left it out":               {"a", answers(Unknown, 0)},
		"returned State(9)":         {"a", answers(9, 0)},
		"down":                      {"a", fails(errDown)},
		"second page: down":         {"group", fails(RetryAfter(0, errSecondPage{}))},
		"no answer within 1s":       {"group", answersAfter(time.Hour, Present)},
		"ProbeGroup panicked: boom": {"group", func(context.Context) (State, int, error) { panic("boom") }},
	} {
		t.Run(cause, func(t *testing.T) {
			withRig(t, Tuning{Interval: time.Minute}, func(t *testing.T, r *rig) {
				r.inGroups()
				r.lists("a", "b")
				r.start()
				r.set(answers(Absent, 0), "a", "b")
				r.set(c.behave, c.target)
				r.pass(61 * time.Second)
				require.ErrorContains(t, r.Get("a").Err, cause)
				assert.Equal(t, []State{Unknown, Present}, []State{r.Get("a").State, r.Get("a").Last})
				assert.Equal(t, map[thing]State{"a": Absent, "group": Unknown}[c.target], r.Get("b").State)
			})
		})
	}
}

type errSecondPage struct{}

func (errSecondPage) Error() string { return "second page: down" }

func TestAnEmptyAnswerIsUnknown(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.inGroups()
		r.set(answers(Unknown, 0), "a")
		assert.ErrorIs(t, r.Refresh(t.Context(), "a").Err, errLeftOut)
	})
}

func TestAFailingGroupBacksOffAndIsLoggedAsOne(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.inGroups()
		r.lists(things("t", 100)...)
		r.set(refuses, "group")
		r.start()
		r.pass(time.Minute)
		calls := r.called()
		assert.Less(t, len(calls), 9)
		assert.Len(t, sortedBySize(calls)[0], 100)
		r.set(nil, "group")
		r.pass(time.Minute)
		require.Len(t, r.logs(), 2)
		assert.Contains(t, r.logs()[0], `"targets"=100 "error"="down"`)
	})
}

func TestPollsThatWaitForTheirGroupShareItsNextCall(t *testing.T) {
	withRig(t, Tuning{Interval: time.Hour}, func(t *testing.T, r *rig) {
		r.inGroups()
		r.lists("a", "b", "c", "d")
		r.start()
		r.called()
		r.set(answersAfter(100*time.Millisecond, Present), "group")
		for _, target := range []thing{"a", "b", "c", "a", "b"} {
			r.PollNow(target)
		}
		r.pass(time.Second)
		assert.Equal(t, [][]thing{{"a"}, {"b", "c", "a"}}, r.called())
	})
}

func TestAGroupWithItsOwnIntervalComesTogetherAgain(t *testing.T) {
	withRig(t, Tuning{Interval: time.Hour}, func(t *testing.T, r *rig) {
		r.inGroups()
		r.config.Interval = func(thing, Observation[int]) time.Duration { return time.Minute }
		r.lists(things("t", 20)...)
		r.start()
		for _, target := range things("t", 20) {
			r.PollNow(target)
			r.pass(time.Second)
		}
		r.called()
		r.pass(10 * time.Minute)
		assert.Len(t, r.called(), 10)
	})
}

func TestProbeTakesTargetsThatAreAloneOrInNoGroup(t *testing.T) {
	withRig(t, Tuning{Interval: time.Hour}, func(t *testing.T, r *rig) {
		r.inGroups()
		r.config.Probe = r.probeThing
		r.lists("east:a", "east:b", "c", "d")
		r.start()
		r.PollNow("east:a")
		r.Refresh(t.Context(), "east:b")
		assert.Equal(t, [][]thing{{"east:a", "east:b"}}, r.called())
		assert.Len(t, r.probed("east:a", "east:b", "c", "d"), 6)
	})
}

func TestAnObjectAndItsSuccessorNeverShareAnAnswer(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.inGroups()
		r.lists("a/old", "a/new", "b")
		r.set(answers(Absent, 0), "a/new")
		r.start()
		for range 2 {
			assert.Equal(t, [][]thing{{"a/new"}, {"a/old", "b"}}, sortedBySize(r.called()))
			assert.Equal(t, []State{Present, Absent}, []State{r.Get("a/old").State, r.Get("a/new").State})
			require.NoError(t, r.Sweep(t.Context()))
		}
	})
}

func TestAGroupThatIgnoresItsDeadlineHurtsOnlyItself(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.inGroups()
		r.lists("east:a", "east:b", "west:a")
		r.set(func(context.Context) (State, int, error) { <-t.Context().Done(); return Absent, 0, nil }, "east:a")
		r.start()
		r.pass(time.Minute)
		assert.Len(t, r.probed("east:a"), 1)
		assert.ErrorContains(t, r.Get("east:b").Err, "an earlier probe is still running")
		assert.GreaterOrEqual(t, len(r.probed("west:a")), 30)
	})
}
