package watchers

import (
	"cmp"
	"container/heap"
	"container/list"
	"context"
)

// job is what takes a slot in the pools: the probe of one target, or of a group's.
type job struct {
	namespace *namespace
	queue     *queue             // where it waits for a slot, or nil
	element   *list.Element      // its element there, whose value is the target or the group
	cancel    context.CancelFunc // set while its call is in flight
	requested instant            // when a poll was last asked for

	urgent   bool // its next call goes ahead of the sweep
	sluggish bool // its last call took a quarter of the timeout
	failing  bool
}

func (j *job) dequeue() {
	if q := j.queue; q != nil {
		q.update(func() { q.list(j.urgent).Remove(j.element) })
		j.queue, j.element = nil, nil
	}
}

// queue holds the jobs of one namespace and one kind that wait for a slot.
type queue struct {
	urgent, routine list.List
	routinesTurn    bool

	slots  int    // held by its probes, in the pool where they started
	served uint64 // orders queues by when they last started a probe

	lane     *lane
	index    int           // its place in lane.waiting, while it has jobs
	inUrgent *list.Element // its place in pools.urgent, or nil
}

func (q *queue) empty() bool { return q.urgent.Len()+q.routine.Len() == 0 }

func (q *queue) list(urgent bool) *list.List {
	if urgent {
		return &q.urgent
	}
	return &q.routine
}

// front returns the next job's element. The two lists take turns, so that PollNow need not wait for a long sweep
// and cannot starve one either.
func (q *queue) front() *list.Element {
	urgent := q.urgent.Len() > 0 && (!q.routinesTurn || q.routine.Len() == 0)
	q.routinesTurn = urgent && q.routine.Len() > 0
	return q.list(urgent).Front()
}

// update makes a change to q, and keeps its place in its lane right.
func (q *queue) update(change func()) {
	from, slots, served, waited := q.lane, q.slots, q.served, !q.empty()
	change()
	from.slots -= slots
	q.lane.slots += q.slots
	if waited && !q.empty() && q.lane == from {
		if q.slots != slots || q.served != served {
			heap.Fix(&from.waiting, q.index)
		}
		return
	}
	if waited {
		heap.Remove(&from.waiting, q.index)
	}
	if !q.empty() {
		heap.Push(&q.lane.waiting, q)
	}
}

func (q *queue) before(other *queue) bool {
	return cmp.Or(cmp.Compare(q.slots, other.slots), cmp.Compare(q.served, other.served)) < 0
}

func (q *queue) setIndex(i int) { q.index = i }

// lane shares slots between queues. The next goes to the queue that holds the fewest. Taking turns would not
// be fair, since a probe that hangs keeps its slot hundreds of times as long as one that is answered.
type lane struct {
	waiting indexedHeap[*queue]
	slots   int // the sum over its queues
}

// first returns the queue whose turn it is, or nil if none waits that holds fewer slots than limit.
func (l *lane) first(limit int) *queue {
	if len(l.waiting) == 0 || l.waiting[0].slots >= limit {
		return nil
	}
	return l.waiting[0]
}
