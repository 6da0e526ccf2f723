package watchers

import (
	"slices"
)

// pools limits the probes that run at once. Targets that answer start in the fast pool. Failing targets start
// in the slow pool, and may fill half of it. The other half takes over probes that turn out to be slow, so
// that a target which has only just hung does not keep a fast slot until its deadline.
//
// Targets wait in three lanes, by what their last probe did. Each lane is shared fairly between namespaces.
type pools struct {
	responsive, sluggish, failing lane
	namespaces                    map[string]*namespace
	anyJob, urgentJob             roundRobin // the queues that have, or lately had, such a job

	fast, slow int     // slots in use
	demoting   []*slot // fast slots whose probes are slow, waiting for room in the slow pool
	started    uint64  // counts probes

	sluggishWentLast bool
}

// namespace has a queue for each lane. While most of its supposedly responsive targets turn out to be slow, that
// queue too is in the sluggish lane: after a restart, there is no time to learn of thousands one by one.
type namespace struct {
	name                          string
	jobs                          int
	lateness                      int // probes from the responsive queue that were late in this sweep, less those that were not
	responsive, sluggish, failing queue
}

type slot struct {
	from *queue
	slow bool // it is in the slow pool
	late bool // its probe has taken a quarter of the timeout
}

// join returns a new job in the namespace of that name.
func (p *pools) join(name string) job {
	n := p.namespaces[name]
	if n == nil {
		n = &namespace{name: name}
		n.responsive.lane, n.sluggish.lane, n.failing.lane = &p.responsive, &p.sluggish, &p.failing
		n.responsive.namespace, n.sluggish.namespace, n.failing.namespace = n, n, n
		p.namespaces[name] = n
	}
	n.jobs++
	return job{queue: &n.responsive, requested: never}
}

// leave takes a job, which must not be queued, out of its namespace and cancels its call.
func (p *pools) leave(j *job) {
	if j.cancel != nil {
		j.cancel()
	}
	n := j.namespace()
	if n.jobs--; n.jobs == 0 {
		delete(p.namespaces, n.name)
		for _, q := range []*queue{&n.responsive, &n.sluggish, &n.failing} {
			p.anyJob.remove(q)
			p.urgentJob.remove(q)
		}
	}
}

// enqueue puts o's job in the queue for how its last call went.
func (p *pools) enqueue(o owner) {
	j := o.scheduledAs()
	q := &j.namespace().responsive
	if j.failing {
		q = &j.namespace().failing
	} else if j.sluggish {
		q = &j.namespace().sluggish
	}
	if q.empty() {
		p.anyJob.add(q)
	}
	if j.urgent {
		p.urgentJob.add(q)
	}
	q.update(func() { j.queue, j.queued, j.place = q, true, q.list(j.urgent).push(o) })
}

// idle reports whether no job waits.
func (p *pools) idle() bool {
	return p.responsive.waiting+p.sluggish.waiting+p.failing.waiting == 0
}

func (p *pools) shared() bool { return len(p.namespaces) > 1 }

// share is how many of n slots one namespace, or one kind of probe, may hold. A slot cannot be taken back, so
// some must stay free for other namespaces.
func (p *pools) share(n int) int {
	if p.shared() {
		return n - n/4
	}
	return n
}

// next chooses the queue that gets a slot, or returns nil if no job can start.
func (p *pools) next(size int) *queue {
	// Failing targets go first, or a steady stream of slow probes would keep them out of the slow pool.
	if q := p.nextRetry(size); q != nil {
		return q
	}
	p.moveSlowProbes(size)
	return p.nextFast(size)
}

// nextInTurn is next for when calls are scarce and slots are not. The queues take turns, since one that held few slots
// would otherwise get every call. If urgent is set, only urgent jobs count, and one is put at the queue's front.
func (p *pools) nextInTurn(size int, urgent bool) *queue {
	if p.next(size) == nil {
		return nil
	}
	order := &p.anyJob
	if urgent {
		order = &p.urgentJob
	}
	for q := range order.inOrder() {
		switch {
		case q.empty() || urgent && q.urgent.length == 0:
			order.remove(q)
		case p.hasRoom(q, size):
			order.moveToBack(q)
			q.routinesTurn = q.routinesTurn && !urgent
			return q
		}
	}
	return nil
}

func (p *pools) hasRoom(q *queue, size int) bool {
	half := max(1, size/2)
	switch q.lane {
	case &p.failing:
		return p.slow < size && p.failing.slots < half && q.slots < p.share(half)
	case &p.sluggish:
		return p.fast < size && (!p.shared() || p.sluggish.slots < half)
	}
	return p.fast < size && q.slots < p.share(size)
}

func (p *pools) moveSlowProbes(size int) {
	for len(p.demoting) > 0 && p.slow < p.share(size) {
		s := p.demoting[0]
		p.demoting = p.demoting[1:]
		s.slow = true
		s.from.update(func() { s.from.slots-- })
		p.fast--
		p.slow++
	}
}

// nextRetry chooses the queue of failing targets for a slow slot.
func (p *pools) nextRetry(size int) *queue {
	switch half := max(1, size/2); {
	case p.slow >= size || p.failing.slots >= half:
		return nil
	case p.slow >= p.share(size):
		return p.failing.first(1) // The last slots are for namespaces that have none.
	default:
		return p.failing.first(p.share(half))
	}
}

// nextFast chooses the queue for a fast slot. The sluggish lane gets a quarter of the pool while the other has
// work, and otherwise half, or all if there is only one namespace.
func (p *pools) nextFast(size int) *queue {
	if p.fast >= size {
		return nil
	}
	responsive, sluggish := p.responsive.first(p.share(size)), p.sluggish.first(size)
	switch {
	case p.shared() && p.sluggish.slots >= max(1, size/2), sluggish == nil:
		return responsive
	case responsive == nil, p.sluggish.slots < size/4:
		return sluggish
	case p.sluggish.slots == 0 && !p.sluggishWentLast:
		return sluggish // The pool is too small to have a quarter, so the lanes take turns.
	}
	return responsive
}

// take moves a job from its queue to a slot.
func (p *pools) take(j *job) slot {
	q := j.queue
	s := slot{from: q, slow: q.lane == &p.failing}
	if s.slow {
		p.slow++
	} else {
		p.fast++
		p.sluggishWentLast = q.lane == &p.sluggish
	}
	p.started++
	q.update(func() {
		q.list(j.urgent).remove(j.place)
		q.slots, q.served = q.slots+1, p.started
	})
	j.queued, j.urgent, j.requested = false, false, never
	return s
}

// demote moves a slot to the slow pool as soon as that has room.
func (p *pools) demote(s *slot) {
	if s.late = true; !s.slow {
		p.demoting = append(p.demoting, s)
	}
	p.judge(s, 1)
}

func (p *pools) release(s *slot) {
	if !s.late {
		p.judge(s, -1)
	}
	if !s.slow || s.from.lane == &p.failing {
		s.from.update(func() { s.from.slots-- })
	}
	if s.slow {
		p.slow--
		return
	}
	p.fast--
	p.demoting = slices.DeleteFunc(p.demoting, func(other *slot) bool { return other == s })
}

// judge adds to a namespace's lateness if the slot's target was thought responsive, and chooses the lane for
// the others that are.
func (p *pools) judge(s *slot, lateness int) {
	n, to := s.from.namespace, &p.responsive
	if s.from != &n.responsive {
		return
	}
	if n.lateness += lateness; n.lateness > 0 && p.shared() {
		to = &p.sluggish
	}
	if n.responsive.lane != to {
		n.responsive.update(func() { n.responsive.lane = to })
	}
}

// beginSweep forgets past lateness, so that a long good record does not hide that a namespace has just hung.
func (p *pools) beginSweep() {
	for _, n := range p.namespaces {
		n.lateness = 0
	}
}
