package watchers

import (
	"maps"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// restingPod is a pod that waits for word from its tracker, as of one observation.
type restingPod[T PodRecord] struct {
	target   *target[reconcile.Request, T, []Session]
	recorded uint64
	watch    *nodeWatch
}

// skipResting counts the resting pods as listed, and returns the others. Listing and scheduling a target takes several
// lookups by name, which for a whole cluster would cost more than all else. This takes one, by the record's address.
// Only List calls it, and so never twice at once.
func (p *ttyPoller[T]) skipResting(records []T) (others []T) {
	for i := range p.inBatches(len(records)) {
		record := records[i]
		pod, found := p.resting[record]
		if !found || !pod.rests(record) {
			if pod, found = p.findResting(record); !found {
				others = append(others, record)
				continue
			}
			p.resting[record] = pod
		}
		p.keepListed(pod.target)
	}
	if len(p.resting) > len(records)+len(records)/4 {
		p.mu.RLock()
		defer p.mu.RUnlock()
		maps.DeleteFunc(p.resting, func(record T, pod restingPod[T]) bool { return !pod.rests(record) })
	}
	return others
}

func (r restingPod[T]) rests(record T) bool {
	t := r.target
	return t.value == record && t.recorded == r.recorded && t.moment != nil && t.listed && !t.told && !r.watch.ended.Load()
}

func (p *ttyPoller[T]) findResting(record T) (pod restingPod[T], found bool) {
	t := p.targets.exactly(p.identify(record))
	if t == nil || t.moment == nil {
		return pod, false
	}
	if name := p.pods.group(record); (t.group == nil) != (name == "") || t.group != nil && t.group.name != name {
		return pod, false // The listing must move it.
	}
	pod = restingPod[T]{t, t.recorded, p.pods.watchOf(record, t.observation())}
	return pod, pod.watch != nil && pod.rests(record)
}
