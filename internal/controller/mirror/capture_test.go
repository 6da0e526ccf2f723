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
		slot := make(chan struct{}, 1)
		first, second := &capture{largeSlot: slot}, &capture{largeSlot: slot}
		require.NoError(t, first.grow(ctx, largeFrom))
		require.NoError(t, second.grow(ctx, largeFrom-1), "a small one needs no slot")
		require.ErrorIs(t, second.grow(ctx, 1), errSlotBusy)
		first.close()
		require.NoError(t, second.grow(ctx, 0))
	})
}
