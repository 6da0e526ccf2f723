package operator

import (
	"context"
	"fmt"
	"time"
)

// freezeLimit is the time within which a leader must renew its lease.
const freezeLimit = 10 * time.Second

// stopIfFrozen fails as soon as the process wakes from a freeze, such as SIGSTOP or a paused machine.
// Leader election alone would let it act beside its successor until a renewal had failed for another
// freezeLimit.
func stopIfFrozen(ctx context.Context, now func() time.Time) error {
	for last := now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		before := last
		last = now()
		if gap := last.Sub(before); gap > freezeLimit {
			return fmt.Errorf("the process did not run for %s, so another replica may have become the leader", gap.Round(time.Second))
		}
	}
}
