package watchers

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPollNowSkipsTheIntervalAndBackoff(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.PollNow("a")
		assert.Empty(t, r.probed("a"), "nothing happens before Start")
		r.lists("a")
		r.set(refuses, "a")
		r.start()
		r.pass(time.Minute)
		r.set(nil, "a")
		r.PollNow("a")
		r.pass(0)
		assert.Equal(t, Present, r.Get("a").State)
	})
}

func TestPollNowDuringAProbeCausesExactlyOneMore(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a")
		r.set(answersAfter(100*time.Millisecond, Present), "a")
		r.start()
		for range 10 {
			r.PollNow("a")
		}
		r.pass(time.Second)
		assert.Equal(t, []time.Duration{100 * time.Millisecond}, r.gaps("a"))
	})
}

func TestPollNowTakesTurnsWithALongSweep(t *testing.T) {
	withRig(t, Tuning{Concurrency: 1}, func(t *testing.T, r *rig) {
		swept, asked := things("swept", 100), things("asked", 100)
		r.lists(swept...)
		r.set(answersAfter(100*time.Millisecond, Present), append(swept, asked...)...)
		r.start()
		for _, target := range asked {
			r.PollNow(target)
		}
		r.pass(900 * time.Millisecond)
		assert.Len(t, r.probed(asked[:5]...), 5)
		assert.Len(t, r.probed(swept...), 5)
	})
}

func TestAnUnlistedTargetOutlivesOneSweep(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.start()
		r.PollNow("new")
		assert.Equal(t, []thing{"new"}, r.published())
		r.pass(2 * time.Second)
		assert.Equal(t, Present, r.Get("new").State)
		r.pass(2 * time.Second)
		assert.Zero(t, r.Get("new"))
		assert.Equal(t, []thing{"new"}, r.published())
	})
}

func TestRefreshOnAStandbyProbesAndStoresNothing(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.set(answers(Absent, 7), "a")
		r.set(answersAfter(time.Hour, Absent), "hung")
		r.set(func(context.Context) (State, int, error) { panic("boom") }, "panics")
		assert.Equal(t, Observation[int]{State: Absent, Last: Absent, Value: 7, Since: time.Now(), At: time.Now()}, r.Refresh(t.Context(), "a"))
		require.ErrorIs(t, r.Refresh(t.Context(), "hung").Err, context.DeadlineExceeded)
		require.ErrorContains(t, r.Refresh(t.Context(), "panics").Err, "boom")
		assert.Zero(t, r.Get("a"))
		assert.Empty(t, r.published())
		assert.Empty(t, r.scrape())
	})
}

func TestAnEarlierProbeNeverOverwritesALaterOne(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a")
		r.set(answersAfter(500*time.Millisecond, Absent), "a")
		r.start()
		r.set(nil, "a")
		assert.Equal(t, Present, r.Refresh(t.Context(), "a").State)
		r.pass(time.Second)
		assert.Equal(t, Present, r.Get("a").State)
		assert.Equal(t, []thing{"a"}, r.published())

		r.set(answersAfter(500*time.Millisecond, Absent), "a")
		time.AfterFunc(time.Millisecond, func() { r.set(nil, "a"); r.PollNow("a") })
		assert.Equal(t, Present, r.Refresh(t.Context(), "a").State, "Refresh returns the later answer")
		assert.Empty(t, r.published())
	})
}

func TestACallerWhoGivesUpIsNotTheTargetsFailure(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a")
		r.start()
		r.published()
		before := r.Get("a")
		r.set(answersAfter(time.Hour, Absent), "a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()

		got := r.Refresh(ctx, "a")
		assert.Equal(t, Observation[int]{State: Unknown, Last: Present, Err: context.DeadlineExceeded, Since: time.Now(), At: time.Now()}, got)
		assert.Equal(t, before, r.Get("a"))
		assert.Empty(t, r.published())
		assert.Zero(t, r.scrape()["poll_errors_total"])

		r.set(nil, "a")
		assert.Equal(t, Present, r.Refresh(t.Context(), "a").State)
	})
}

func TestProbesKnowWhenTheirPollWasAskedFor(t *testing.T) {
	withRig(t, Tuning{Concurrency: 1}, func(t *testing.T, r *rig) {
		start, asked := time.Now(), make(chan time.Duration, 10)
		r.lists("a", "b")
		r.set(func(ctx context.Context) (State, int, error) {
			asked <- requestedAt(ctx).Sub(start)
			return answersAfter(100*time.Millisecond, Present)(ctx)
		}, "a", "b")
		r.start()
		assert.Equal(t, []time.Duration{0, 0}, []time.Duration{<-asked, <-asked})

		r.pass(900 * time.Millisecond)
		r.PollNow("a")
		r.PollNow("b")
		assert.Equal(t, []time.Duration{time.Second, time.Second}, []time.Duration{<-asked, <-asked})

		r.pass(200 * time.Millisecond)
		r.Refresh(t.Context(), "a")
		assert.Equal(t, 1300*time.Millisecond, <-asked)
	})
}
