package watchers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADriftingValueIsPublishedEachTimeItLeavesTheTolerance(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.config.Equal = func(published, latest int) bool { return latest-published < 5 }
		r.lists("a")
		events := 0
		for value := range 101 {
			r.set(answers(Present, value), "a")
			require.NoError(t, r.Sweep(t.Context()))
			require.Equal(t, value, r.Get("a").Value)
			events += len(r.published())
		}
		assert.Equal(t, 21, events)
	})
}

func TestAChangedErrorIsPublishedWithoutAFlood(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a")
		events := func(texts ...string) (n int) {
			for _, text := range texts {
				r.set(fails(errors.New(text)), "a")
				require.NoError(t, r.Sweep(t.Context()))
				n += len(r.published())
			}
			return n
		}
		assert.Equal(t, 1, events("429", "429", "429"))
		assert.Equal(t, 1, events("401"), "the first change is published at once")
		assert.Zero(t, events("401", "401"))

		assert.Equal(t, 1, events("429, request 7f3a-01", "429, request 9b2c-02", "429, request 11de-03"))
		assert.Equal(t, 1, events("401, request 5e6f-04", "401, request 0a1b-05", "401, request c3d4-06"))

		var unique []string
		for i := range 100 {
			unique = append(unique, fmt.Sprint("500, request ", i))
		}
		assert.Equal(t, 3, events(unique...))
		assert.Equal(t, 1, events("403", "403"), "an error that repeats is published whatever came before")
	})
}

func TestTheDebugLogSaysWhyEachEventWasPublished(t *testing.T) {
	withRig(t, Tuning{Interval: time.Hour}, func(t *testing.T, r *rig) {
		r.verbosity = 1
		r.lists("a")
		r.start()
		for _, b := range []behaviour{answers(Present, 1), answers(Present, 1), refuses, fails(context.Canceled)} {
			r.set(b, "a")
			r.Refresh(t.Context(), "a")
			r.pass(0)
		}
		r.lists()
		require.NoError(t, r.Sweep(t.Context()))
		var reasons []string
		for _, line := range r.logs() {
			if _, rest, found := strings.Cut(line, `"target"="a" "because"="`); found {
				reasons = append(reasons, strings.Split(rest, `"`)[0])
			}
		}
		assert.Equal(t, []string{
			"it is the first observation", "its value has changed", "its state has changed", "its error has changed", "it has left the list",
		}, reasons)
	})
}

func TestSetRecordsAndPublishesChangesWithoutAProbe(t *testing.T) {
	withRig(t, Tuning{Interval: time.Hour}, func(t *testing.T, r *rig) {
		r.lists("a")
		r.start()
		r.published()
		began := time.Now()
		r.pass(time.Second)
		r.Set("a", Present, 0)
		assert.Empty(t, r.published())
		assert.Equal(t, Observation[int]{State: Present, Last: Present, Since: began, At: time.Now()}, r.Get("a"))

		r.Set("a", Absent, 7)
		r.Set("new", Present, 1)
		assert.Equal(t, []thing{"a", "new"}, r.published())
		r.Set("a", Unknown, 0)
		assert.Equal(t, Observation[int]{Last: Absent, Value: 7, Err: errSetUnknown, Since: time.Now(), At: time.Now()}, r.Get("a"))
		assert.Len(t, r.probed("a", "new"), 1)

		r.pass(time.Hour)
		assert.Equal(t, Present, r.Get("a").State, "the poll still makes up for a lost event")
	})
}

func TestAProbeThatBeganBeforeSetDoesNotUndoIt(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a")
		r.set(answersAfter(500*time.Millisecond, Absent), "a")
		r.start()
		r.Set("a", Present, 1)
		r.pass(time.Second)
		assert.Equal(t, Present, r.Get("a").State)
		assert.Equal(t, []thing{"a"}, r.published())
	})
}

func TestWhatIsSetBeforeStartIsKeptAndCounted(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.Set("a", Absent, 1)
		assert.Equal(t, Absent, r.Get("a").State)
		assert.Equal(t, []thing{"a"}, r.published())
		r.lists("a")
		r.set(answers(Absent, 1), "a")
		r.start()
		assert.Empty(t, r.published())
		assert.Subset(t, r.scrape(), map[string]float64{"absent": 1, "unknown": 0})
	})
}

func TestPinKeepsAllThatItIsGivenAndSetStillChangesIt(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.config.DependsOn = thing.key
		failing := Observation[int]{Err: errDown, Last: Present, Value: 7, Since: time.Now().Add(-time.Hour), At: time.Now().Add(-time.Minute)}
		r.Pin("a/1", Observation[int]{State: Absent})
		r.Pin("a/2", failing)
		assert.Equal(t, failing, r.Get("a/1"))
		assert.Equal(t, []thing{"a/2"}, r.Dependents("a"))

		r.Set("a/2", Present, 8)
		assert.Equal(t, 8, r.Refresh(t.Context(), "a/2").Value)
		assert.Equal(t, []thing{"a/2"}, r.published())
	})
}

func TestAPinnedTargetIsNeverProbedOrDropped(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("inflight")
		r.set(answersAfter(500*time.Millisecond, Present), "inflight")
		r.start()
		r.Pin("inflight", Observation[int]{Err: errDown})
		r.Pin("a", Observation[int]{State: Absent, Value: 7})
		r.pass(time.Minute)
		r.lists("a/uid")
		r.PollNow("a/uid")
		require.NoError(t, r.Sweep(t.Context()))
		r.pass(time.Minute)
		assert.Equal(t, 7, r.Refresh(t.Context(), "a/uid").Value)
		assert.Equal(t, errDown, r.Get("inflight").Err)
		assert.Len(t, r.probed("a", "a/uid", "inflight"), 1)
		assert.Empty(t, r.published())
	})
}
