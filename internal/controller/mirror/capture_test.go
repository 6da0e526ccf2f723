package mirror

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALargeCaptureGivesUpWaitingLongBeforeItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		r := &run{Mirrors: &Mirrors{large: make(chan struct{}, 1)}}
		first, second := &capture{run: r}, &capture{run: r}
		require.NoError(t, first.grow(ctx, largeFrom))
		require.NoError(t, second.grow(ctx, largeFrom-1), "a small one needs no turn")
		require.ErrorIs(t, second.grow(ctx, 1), errNoTurn)
		first.close()
		require.NoError(t, second.grow(ctx, 0))
	})
}
