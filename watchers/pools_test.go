package watchers

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConcurrencyIsBoundedAndCanBeRaised(t *testing.T) {
	withRig(t, Tuning{Concurrency: 4}, func(t *testing.T, r *rig) {
		all := things("t", 20)
		r.lists(all...)
		r.set(answersAfter(100*time.Millisecond, Present), all...)
		r.start()
		assert.Len(t, r.probed(all...), 4)
		r.pass(100 * time.Millisecond)
		assert.Len(t, r.probed(all...), 8)
		r.Tune(Tuning{Concurrency: 10})
		assert.Len(t, r.probed(all...), 14)
	})
}

func TestSlowProbesMoveToTheSlowPoolWhileItHasRoom(t *testing.T) {
	withRig(t, Tuning{Concurrency: 4}, func(t *testing.T, r *rig) {
		hung := things("hung", 20)
		r.lists(hung...)
		r.set(answersAfter(time.Hour, Present), hung...)
		r.start()
		r.pass(249 * time.Millisecond)
		assert.Len(t, r.probed(hung...), 4)
		r.pass(time.Millisecond)
		assert.Len(t, r.probed(hung...), 8)
		r.pass(749 * time.Millisecond)
		assert.Len(t, r.probed(hung...), 8, "both pools are full")
		r.pass(time.Millisecond)
		assert.Len(t, r.probed(hung...), 12)
	})
}

func TestHungTargetsDoNotDelayHealthyOnes(t *testing.T) {
	withRig(t, Tuning{Concurrency: 4}, func(t *testing.T, r *rig) {
		hung := things("hung", 100)
		r.lists(hung...)
		r.set(answersAfter(time.Hour, Present), hung...)
		r.start()
		r.pass(time.Minute)
		require.Len(t, r.published(), len(hung))

		r.lists(append(things("healthy", 20), hung...)...)
		before := len(r.probed(hung...))
		r.pass(time.Minute)
		for _, target := range things("healthy", 20) {
			assert.LessOrEqual(t, slices.Max(r.gaps(target)), 2*time.Second)
		}
		assert.InDelta(t, 2*60, len(r.probed(hung...))-before, 2, "half a pool, a second each")
		for _, target := range hung {
			assert.NotEmpty(t, r.gaps(target), "every failing target gets its turn")
		}
	})
}

func TestAProbeThatIgnoresItsDeadlineGetsNoSuccessorUntilItReturns(t *testing.T) {
	withRig(t, Tuning{Concurrency: 1}, func(t *testing.T, r *rig) {
		release := make(chan struct{})
		r.lists("stuck", "good")
		r.set(func(context.Context) (State, int, error) { <-release; return Absent, 0, nil }, "stuck")
		r.start()
		r.pass(time.Second)
		require.ErrorIs(t, r.Get("stuck").Err, context.DeadlineExceeded)

		r.PollNow("stuck")
		assert.ErrorContains(t, r.Refresh(t.Context(), "stuck").Err, "an earlier probe is still running")
		r.lists("good")
		r.pass(time.Minute)
		r.lists("stuck", "good")
		r.pass(time.Minute)
		assert.Error(t, r.Get("stuck").Err)
		assert.Len(t, r.probed("stuck"), 1)
		assert.Greater(t, len(r.probed("good")), 60)

		r.set(nil, "stuck")
		close(release)
		r.pass(0)
		assert.NotEqual(t, Absent, r.Get("stuck").Last, "the late answer is discarded")
		r.pass(20 * time.Second)
		assert.Equal(t, Present, r.Get("stuck").State)
		assert.Empty(t, r.abandoned)
	})
}

func TestStartDoesNotWaitForEverForAProbeThatIgnoresItsContext(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("stuck")
		r.set(func(context.Context) (State, int, error) { <-t.Context().Done(); return Absent, 0, nil }, "stuck")
		r.start()
		began := time.Now()
		r.stop()
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestASweepSkipsATargetWhoseProbeIsInFlight(t *testing.T) {
	withRig(t, Tuning{Timeout: time.Minute}, func(t *testing.T, r *rig) {
		r.lists("slow", "quick")
		r.set(answersAfter(30*time.Second, Present), "slow")
		r.start()
		r.pass(29 * time.Second)
		assert.Len(t, r.probed("slow"), 1)
		assert.Greater(t, len(r.probed("quick")), 14)
	})
}
