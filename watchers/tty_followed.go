package watchers

import (
	"context"
	"maps"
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
	mu       sync.Mutex
	byUID    map[types.UID]*followedPod[T]
	listings uint32
}

type followedPod[T PodRecord] struct {
	record T
	group  string
	listed uint32

	// watch, if set, reports any change since the probe of this version that ended at this time.
	watch   *nodeWatch
	version string
	probed  time.Time
}

// keep makes records the set of pods, and returns them. Finding the groups of a whole cluster's pods takes seconds,
// so those that are new are left to the next sweep once a quarter of the time is spent.
func (f *followedPods[T]) keep(ctx context.Context, records []T, groupOf func(T) string) []T {
	deadline, _ := ctx.Deadline()
	stop := time.Now().Add(time.Until(deadline) / 4)
	kept, fresh := f.markListed(records)
	for i, record := range fresh {
		if i > 0 && time.Now().After(stop) {
			break
		}
		pod := &followedPod[T]{record: record, group: groupOf(record)}
		f.mu.Lock()
		pod.listed, f.byUID[record.GetUID()] = f.listings, pod
		f.mu.Unlock()
		kept = append(kept, record)
	}
	return kept
}

// markListed forgets the pods that are not among records, and splits those into the known and the new.
func (f *followedPods[T]) markListed(records []T) (known, fresh []T) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listings++
	known = make([]T, 0, len(records))
	for _, record := range records {
		if pod := f.byUID[record.GetUID()]; pod != nil {
			pod.record, pod.listed, known = record, f.listings, append(known, record)
		} else {
			fresh = append(fresh, record)
		}
	}
	if len(known) < len(f.byUID) {
		maps.DeleteFunc(f.byUID, func(_ types.UID, pod *followedPod[T]) bool { return pod.listed != f.listings })
	}
	return known, fresh
}

func (f *followedPods[T]) group(record T) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if pod := f.byUID[record.GetUID()]; pod != nil {
		return pod.group
	}
	return ""
}

// interval trusts a watch only if the poller has recorded the probe that it follows. It drops one that comes late,
// whose caller has given up, or that a later one has overtaken.
func (f *followedPods[T]) interval(record T, last Observation[[]Session]) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	pod := f.byUID[record.GetUID()]
	if pod == nil || pod.watch == nil || pod.watch.ended.Load() || pod.version != record.GetResourceVersion() ||
		last.State == Unknown || last.At.Before(pod.probed) {
		return 0
	}
	return followedInterval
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
