package operator

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestALeaderStopsWhenItWakesFromALongFreeze(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runWith := func(freeze time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			start := time.Now()
			return stopIfFrozen(ctx, func() time.Time {
				if time.Since(start) > time.Minute {
					return time.Now().Add(freeze)
				}
				return time.Now()
			})
		}
		assert.NoError(t, runWith(5*time.Second))
		assert.ErrorContains(t, runWith(15*time.Second), "did not run for 16s")
	})
}
