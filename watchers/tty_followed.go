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
	record T
	group  string

	// watch, if set, reports any change since the probe of this version that ended at this time.
	watch   *nodeWatch
	version string
	probed  time.Time
}

// admit finds the group of each new pod, and returns the records that have one. For a whole cluster that takes
// seconds, so the rest are left to the next sweep once half of the time is spent.
func (f *followedPods[T]) admit(ctx context.Context, records []T, groupOf func(T) string) []T {
	deadline, _ := ctx.Deadline()
	stop := time.Now().Add(time.Until(deadline) / 2)
	return slices.DeleteFunc(records, func(record T) bool {
		if f.update(record) {
			return false
		}
		if time.Now().After(stop) {
			return true
		}
		pod := &followedPod[T]{record: record, group: groupOf(record)}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.byUID[record.GetUID()] = pod
		return false
	})
}

func (f *followedPods[T]) update(record T) (known bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	pod := f.byUID[record.GetUID()]
	if pod != nil {
		pod.record = record
	}
	return pod != nil
}

// prune forgets the pods that the poller has dropped, once they outnumber a quarter of the listed ones.
func (f *followedPods[T]) prune(listed int, polled func(T) bool) {
	var all []T
	f.mu.Lock()
	if len(f.byUID) > listed+listed/4 {
		for _, pod := range f.byUID {
			all = append(all, pod.record)
		}
	}
	f.mu.Unlock()
	gone := slices.DeleteFunc(all, polled)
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
	if pod == nil || pod.watch == nil || pod.watch.ended.Load() || pod.version != record.GetResourceVersion() ||
		last.State == Unknown || last.At.Before(pod.probed) {
		return nil
	}
	return pod.watch
}

// probed notes the end of a probe. watch is nil if the answer may change with no word from a tracker.
func (f *followedPods[T]) probed(record T, group string, watch *nodeWatch) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if pod := f.byUID[record.GetUID()]; pod != nil {
		pod.group, pod.watch, pod.version, pod.probed = group, watch, record.GetResourceVersion(), time.Now()
	}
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
