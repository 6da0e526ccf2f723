package watchers

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/tracker/changelog"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

const (
	// A tracker with nothing to report answers after keepAliveIntervals, and at the latest after longestKeepAlive.
	keepAliveIntervals = 10
	longestKeepAlive   = 20 * time.Second
)

// nodeWatch is a series of polls of one node tracker. Their answers only cause probes, so observations keep
// the order of the poller's calls, and an answer that is slow to arrive cannot undo a newer Refresh.
type nodeWatch struct {
	from  trackerapi.Cursor
	used  time.Time // when a probe last relied on it; guarded by ttyPoller.watchesMu
	ended atomic.Bool
	// compared is set if the tracker cannot report changes. The watch then polls it, and compares its replies here.
	compared *changelog.Log
}

// nothingToWatch is the watch of a pod that has finished.
var nothingToWatch = &nodeWatch{}

// watchFrom returns a watch that reports every change in these pods after a tracker's reply about them, or nil.
func (p *ttyPoller[T]) watchFrom(node netip.AddrPort, pods []trackerapi.PodRequest, status trackerapi.NodeStatus) *nodeWatch {
	cursor := status.Cursor
	if cursor.Run == "" && !p.canCompare(status) {
		return nil
	}
	p.watchesMu.Lock()
	defer p.watchesMu.Unlock()
	watch, running := p.watches[node]
	if !running {
		if watch = new(nodeWatch); cursor.Run == "" {
			watch.compared = changelog.New()
		}
	}
	if watch.compared != nil && cursor.Run == "" {
		for _, pod := range pods {
			watch.compared.Follow(pod)
		}
		cursor = watch.compared.Record(status.Containers)
	}
	if !running {
		if watch.from = cursor; !p.whileRunning(func(ctx context.Context) { p.follow(ctx, node, watch) }) {
			return nil
		}
		p.watches[node] = watch
	}
	if watch.from.Run != cursor.Run || watch.from.Scan > cursor.Scan {
		return nil
	}
	watch.used = time.Now()
	return watch
}

// follow ends at the first failure. The next sweep then probes the node's pods, which makes them Unknown or starts
// another watch.
func (p *ttyPoller[T]) follow(ctx context.Context, node netip.AddrPort, watch *nodeWatch) {
	defer p.endWatch(node, watch)
	follow := p.longPoll
	if watch.compared != nil {
		follow = p.compareReplies
	}
	if err := follow(ctx, node, watch); err != nil {
		logWatchEnded(ctx, node, err)
	}
}

func (p *ttyPoller[T]) longPoll(ctx context.Context, node netip.AddrPort, watch *nodeWatch) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	conn, err := p.prober.client.WatchNode(ctx, node)
	for cursor, first := watch.from, true; err == nil && p.inUse(watch); first = false {
		cursor, err = p.awaitChanges(ctx, conn, cursor, first)
	}
	return err
}

func logWatchEnded(ctx context.Context, node netip.AddrPort, err error) {
	log.FromContext(ctx).V(1).Info("Stopped following a node tracker", "address", node, "error", err.Error())
}

// awaitChanges makes one long poll, and has the pods probed that it names.
func (p *ttyPoller[T]) awaitChanges(ctx context.Context, conn *trackerclient.NodeWatch, since trackerapi.Cursor, first bool) (trackerapi.Cursor, error) {
	tuning, began := p.currentTuning(), time.Now()
	wait := keepAliveIntervals * min(tuning.Interval, longestKeepAlive/keepAliveIntervals)
	request := trackerapi.ChangesRequest{Since: since, IntervalSeconds: tuning.Interval.Seconds(), WaitSeconds: wait.Seconds()}
	if first {
		request.IntervalSeconds = headStart(tuning).Seconds()
		request.WaitSeconds = request.IntervalSeconds
	}
	// The margin is wide, since ending every watch of a busy operator would only make it busier.
	changes, err := conn.Changes(request, wait+wait/4+tuning.Timeout)
	if err != nil {
		return since, err
	}
	if p.pollNamed(changes.Pods) {
		began = time.Now()
	}
	// No scan is due before then. The pause keeps a pod that changes all the time from costing its node more than two
	// scans in an interval.
	sleepUntil(p.config.Clock, began.Add(min(tuning.Interval, longestKeepAlive)), ctx.Done())
	return changes.Cursor, nil
}

// headStart is the time until a watch's first scan. All watches begin with the first sweep, and their trackers would
// otherwise scan in step for good, so that changes on many nodes arrive as one burst.
func headStart(tuning Tuning) time.Duration {
	longest := min(tuning.Interval, longestKeepAlive)
	return longest - rand.N(longest-longest/10) //nolint:gosec // Jitter need not be secret.
}

func (p *ttyPoller[T]) pollNamed(uids []string) (some bool) {
	var keys []reconcile.Request
	for _, record := range p.pods.named(uids) {
		keys = append(keys, p.Topic().Key(record))
	}
	return len(keys) > 0 && p.pollKeys(keys...) > 0
}

// inUse is false once the node has had no pod to probe for a while.
func (p *ttyPoller[T]) inUse(watch *nodeWatch) bool {
	p.watchesMu.Lock()
	defer p.watchesMu.Unlock()
	return time.Since(watch.used) < 2*followedInterval
}

func (p *ttyPoller[T]) endWatch(node netip.AddrPort, watch *nodeWatch) {
	p.watchesMu.Lock()
	defer p.watchesMu.Unlock()
	watch.ended.Store(true)
	delete(p.watches, node)
}
