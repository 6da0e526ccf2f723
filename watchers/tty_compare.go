package watchers

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// comparisonShares is the size of ttyPoller.comparisons. Each poll takes its share, so that Concurrency can change.
const comparisonShares = 1 << 40

var errNotComparable = errors.New("the tracker has been updated, or a rate has been set")

// canCompare reports whether a watch may poll the tracker that gave a reply. Only the oldest trackers say the same
// whichever pods they are asked about. Under a rate, the watches' requests would keep Refresh from its turn.
func (p *ttyPoller[T]) canCompare(status trackerapi.NodeStatus) bool {
	return status.Cursor.Run == "" && !status.LookedForWork && p.currentTuning().Rate == 0
}

// compareReplies polls a tracker that cannot report changes, and has the pods probed that differ. Probing them all
// in each sweep would cost more than twice as much.
func (p *ttyPoller[T]) compareReplies(ctx context.Context, node netip.AddrPort, watch *nodeWatch) error {
	tuning := p.currentTuning()
	for cursor, began := watch.from, time.Now().Add(headStart(tuning)-tuning.Interval); p.inUse(watch); {
		// The wait is in parts, so that a shorter interval applies soon.
		if wait := p.currentTuning().Interval - time.Since(began); wait > 0 {
			if !sleepUntil(p.config.Clock, time.Now().Add(min(wait, longestKeepAlive)), ctx.Done()) {
				return nil
			}
			continue
		}
		began = time.Now()
		status, err := p.wholeNode(ctx, node)
		if err != nil {
			return err
		}
		if !p.canCompare(status) {
			return errNotComparable
		}
		watch.compared.Record(status.Containers)
		changes := watch.compared.Since(cursor)
		p.pollNamed(changes.Pods)
		cursor = changes.Cursor
	}
	return nil
}

func (p *ttyPoller[T]) wholeNode(ctx context.Context, node netip.AddrPort) (trackerapi.NodeStatus, error) {
	tuning := p.currentTuning()
	share := comparisonShares / int64(tuning.Concurrency)
	if err := p.comparisons.Acquire(ctx, share); err != nil {
		return trackerapi.NodeStatus{}, err
	}
	// As in the pools, a slow tracker makes way for the others.
	release := sync.OnceFunc(func() { p.comparisons.Release(share) })
	defer release()
	defer time.AfterFunc(tuning.Timeout/4, release).Stop()
	ctx, cancel := context.WithTimeout(ctx, tuning.Timeout)
	defer cancel()
	return p.prober.client.NodeStatus(ctx, node)
}
