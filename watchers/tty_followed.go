package watchers

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// followedInterval is how often a pod is probed although its tracker reports no change. A tracker forgets a pod
// that it has not been asked about for an hour.
const followedInterval = 10 * time.Minute

// followedPods knows each listed pod's group, and whether its tracker will report a change in it. The poller calls
// group and interval under its own lock, so nothing here may call the poller.
type followedPods[T PodRecord] struct {
	mu    sync.Mutex
	byUID map[types.UID]*followedPod[T]
}

type followedPod[T PodRecord] struct {
	outlook
	// record is the version that gave the outlook, and probed is when that probe ended, counted from the epoch.
	record T
	probed time.Duration
}

// epoch lets a time take a third of the memory, and stay monotonic.
var epoch = time.Now()

// outlook says how a pod will next be probed.
type outlook struct {
	group string
	// watch, if set, reports any change since the last probe. It is nil if the answer may change with no word from a tracker.
	watch *nodeWatch
	// polled is set if the node's tracker has answered, and will be asked again in the next sweep.
	polled bool
}

// admit finds the group of each new pod, and returns the records that may be probed. For a whole cluster that can
// outlast one listing. All the new pods then wait for a later one, or each node would be asked several times.
func (f *followedPods[T]) admit(ctx context.Context, records []T, known func(T) bool, groupOf func(T) string) []T {
	deadline, _ := ctx.Deadline()
	stop, complete := time.Now().Add(time.Until(deadline)/2), true
	for _, record := range records {
		if f.entry(record) != nil {
			continue
		}
		if complete = time.Now().Before(stop); !complete {
			break
		}
		pod := &followedPod[T]{record: record, outlook: outlook{group: groupOf(record)}}
		f.mu.Lock()
		f.byUID[record.GetUID()] = pod
		f.mu.Unlock()
	}
	if complete {
		return records
	}
	return slices.DeleteFunc(records, func(record T) bool { return !known(record) })
}

// prune forgets the pods that the poller has dropped, once they outnumber a quarter of the listed ones.
func (f *followedPods[T]) prune(listed int, known func(T) bool) {
	var all []T
	f.mu.Lock()
	if len(f.byUID) > listed+listed/4 {
		for _, pod := range f.byUID {
			all = append(all, pod.record)
		}
	}
	f.mu.Unlock()
	gone := slices.DeleteFunc(all, known)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, record := range gone {
		delete(f.byUID, record.GetUID())
	}
}

func (f *followedPods[T]) group(record T) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if pod := f.byUID[record.GetUID()]; pod != nil {
		return pod.group
	}
	return ""
}

func (f *followedPods[T]) interval(record T, last Observation[[]Session]) time.Duration {
	if f.watchOf(record, last) == nil {
		return 0
	}
	return followedInterval
}

// watchOf returns the watch that will report a change since last, or nil. The poller must have recorded the probe that
// the watch follows: it drops one that comes late, whose caller has given up, or that a later one has overtaken.
func (f *followedPods[T]) watchOf(record T, last Observation[[]Session]) *nodeWatch {
	f.mu.Lock()
	defer f.mu.Unlock()
	pod := f.byUID[record.GetUID()]
	if pod == nil || pod.watch == nil || pod.watch.ended.Load() || pod.record.GetResourceVersion() != record.GetResourceVersion() ||
		last.State == Unknown || last.At.Sub(epoch) < pod.probed {
		return nil
	}
	return pod.watch
}

// entry returns what a probe must pass to probed, or nil. It is taken before the tracker is asked, since a report that
// names a pod with no entry is dropped.
func (f *followedPods[T]) entry(record T) *followedPod[T] {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.byUID[record.GetUID()]
}

func (f *followedPods[T]) probed(entry *followedPod[T], record T, after outlook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if entry != nil {
		entry.outlook, entry.record, entry.probed = after, record, time.Since(epoch)
	}
}

func (f *followedPods[T]) isPolled(entry *followedPod[T]) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return entry != nil && entry.polled
}

// named returns the pods of these UIDs.
func (f *followedPods[T]) named(uids []string) (records []T) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, uid := range uids {
		if pod := f.byUID[types.UID(uid)]; pod != nil {
			records = append(records, pod.record)
		}
	}
	return records
}
