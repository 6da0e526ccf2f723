package watchers

import (
	"container/list"
	"container/ring"
	"context"
	"iter"
)

// job is what takes a slot in the pools: the probe of one target, or of a group's.
type job struct {
	queue     *queue             // where it waits for a slot, or last did
	cancel    context.CancelFunc // set while its call is in flight
	requested instant            // when its next call was last asked for; never if only by the timetable
	place     uint32             // its place in queue

	queued   bool
	urgent   bool // its next call goes ahead of the sweep
	sluggish bool // its last call took a quarter of the timeout
	failing  bool
}

func (j *job) namespace() *namespace { return j.queue.namespace }

func (j *job) dequeue() {
	if j.queued {
		j.queue.update(func() { j.queue.list(j.urgent).remove(j.place) })
		j.queued = false
	}
}

// owner is the target or the group that a job probes.
type owner interface{ scheduledAs() *job }

// fifo is the owners of some jobs, in order. One that leaves early leaves a nil, so that the others keep their places.
type fifo struct {
	owners []owner // never begins with nil
	first  uint32  // the place of owners[0]; places may wrap round
	length int
}

func (f *fifo) push(o owner) (place uint32) {
	f.owners, f.length = append(f.owners, o), f.length+1
	return f.first + uint32(len(f.owners)-1)
}

func (f *fifo) remove(place uint32) {
	f.owners[place-f.first] = nil
	if f.length--; f.length == 0 {
		*f = fifo{}
		return
	}
	for f.owners[0] == nil {
		f.owners, f.first = f.owners[1:], f.first+1
	}
}

// queue holds the jobs of one namespace and one kind that wait for a slot.
type queue struct {
	namespace       *namespace
	urgent, routine fifo
	routinesTurn    bool

	slots  int    // held by its probes, in the pool where they started
	served uint64 // orders queues by when they last started a probe

	lane  *lane
	place ring.Ring // its place in its lane, while it has jobs
}

func (q *queue) empty() bool { return q.urgent.length+q.routine.length == 0 }

func (q *queue) list(urgent bool) *fifo {
	if urgent {
		return &q.urgent
	}
	return &q.routine
}

// front returns the next job's owner. The two lists take turns, so that PollNow need not wait for a long sweep
// and cannot starve one either.
func (q *queue) front() owner {
	urgent := q.urgent.length > 0 && (!q.routinesTurn || q.routine.length == 0)
	q.routinesTurn = urgent && q.routine.length > 0
	return q.list(urgent).owners[0]
}

// update makes a change to q, and keeps its place in its lane right.
func (q *queue) update(change func()) {
	from, slots, waited := q.lane, q.slots, !q.empty()
	change()
	from.slots -= slots
	q.lane.slots += q.slots
	if waited && !q.empty() && q.lane == from && q.slots == slots {
		return
	}
	if waited {
		from.remove(q)
	}
	if !q.empty() {
		q.lane.add(q)
	}
}

// lane shares slots between queues. The next goes to the queue that holds the fewest. Taking turns would not
// be fair, since a probe that hangs keeps its slot hundreds of times as long as one that is answered.
type lane struct {
	bySlots []*ring.Ring // at index n, the head of a ring of the queues that wait and hold n slots
	fewest  int          // no ring below this index has a queue
	waiting int
	slots   int // the sum over its queues
}

// add puts q behind those that hold as many slots, unless it was served longer ago than the first of them.
func (l *lane) add(q *queue) {
	for len(l.bySlots) <= q.slots {
		l.bySlots = append(l.bySlots, ring.New(1))
	}
	head := l.bySlots[q.slots]
	after := head.Prev()
	if first, ok := head.Next().Value.(*queue); ok && q.served < first.served {
		after = head
	}
	q.place.Value = q
	after.Link(&q.place)
	l.fewest, l.waiting = min(l.fewest, q.slots), l.waiting+1
}

func (l *lane) remove(q *queue) {
	q.place.Prev().Unlink(1)
	l.waiting--
}

// first returns the queue whose turn it is, or nil if none waits that holds fewer slots than limit.
func (l *lane) first(limit int) *queue {
	for ; l.waiting > 0 && l.fewest < limit; l.fewest++ {
		if q, ok := l.bySlots[l.fewest].Next().Value.(*queue); ok {
			return q
		}
	}
	return nil
}

// roundRobin is a set of queues, in the order of their turns.
type roundRobin struct {
	order  list.List
	places map[*queue]*list.Element
}

func (r *roundRobin) add(q *queue) {
	if r.places == nil {
		r.places = map[*queue]*list.Element{}
	}
	if r.places[q] == nil {
		r.places[q] = r.order.PushBack(q)
	}
}

func (r *roundRobin) remove(q *queue) {
	if place := r.places[q]; place != nil {
		r.order.Remove(place)
		delete(r.places, q)
	}
}

func (r *roundRobin) moveToBack(q *queue) { r.order.MoveToBack(r.places[q]) }

// inOrder allows the loop's body to remove the queue that it is given.
func (r *roundRobin) inOrder() iter.Seq[*queue] {
	return func(yield func(*queue) bool) {
		for e := r.order.Front(); e != nil; {
			q := e.Value.(*queue)
			if e = e.Next(); !yield(q) {
				return
			}
		}
	}
}
