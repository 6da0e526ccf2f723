package watchers

import (
	"container/list"
	"context"
	"slices"
)

// pools limits the probes that run at once. Responsive targets start in the fast pool. Failing targets start
// in the slow pool, and may fill half of it. The other half takes over probes that turn out to be slow, so
// that a target which has only just hung does not keep a fast slot until its deadline.
type pools struct {
	responsive, failing queue
	fast, slow          int     // slots in use
	retries             int     // slow slots in use by failing targets
	demoting            []*slot // fast slots whose probes are slow, waiting for room in the slow pool
}

type slot struct{ slow, retry bool }

// queue holds the targets that wait for a slot.
type queue struct {
	urgent, routine list.List
	routinesTurn    bool
}

// front returns the next target, or nil. The two lists take turns, so that PollNow need not wait for a long
// sweep and cannot starve one either.
func (q *queue) front() *list.Element {
	first, second := &q.urgent, &q.routine
	if q.routinesTurn {
		first, second = second, first
	}
	if first.Len() == 0 {
		first = second
	}
	q.routinesTurn = first == &q.urgent && q.routine.Len() > 0
	return first.Front()
}

func (p *pools) queue(failing bool) *queue {
	if failing {
		return &p.failing
	}
	return &p.responsive
}

// next takes a slot for a waiting target, or returns nils if none can start. The caller must remove the
// element from its list.
func (p *pools) next(size int) (*list.Element, *slot) {
	for len(p.demoting) > 0 && p.slow < size {
		p.demoting[0].slow = true
		p.demoting = p.demoting[1:]
		p.fast--
		p.slow++
	}
	if p.fast < size {
		if e := p.responsive.front(); e != nil {
			p.fast++
			return e, &slot{}
		}
	}
	if p.slow < size && p.retries < max(1, size/2) {
		if e := p.failing.front(); e != nil {
			p.slow++
			p.retries++
			return e, &slot{slow: true, retry: true}
		}
	}
	return nil, nil
}

// demote moves a slot to the slow pool as soon as that has room.
func (p *pools) demote(s *slot) {
	if !s.slow {
		p.demoting = append(p.demoting, s)
	}
}

func (p *pools) release(s *slot) {
	if s.retry {
		p.retries--
	}
	if s.slow {
		p.slow--
		return
	}
	p.fast--
	p.demoting = slices.DeleteFunc(p.demoting, func(other *slot) bool { return other == s })
}

// enqueueUrgent queues t ahead of the sweep. The caller holds the mutex.
func (r *run[K, T, V]) enqueueUrgent(t *target[K, T, V]) {
	if t.cancel != nil {
		// The probe in flight may have read the target before the change that the caller has in mind.
		t.again = true
		return
	}
	t.enqueue(&r.pools.queue(t.failing()).urgent)
}

// dispatch starts as many probes as there is room for. The caller holds the mutex.
func (r *run[K, T, V]) dispatch() {
	for r.ctx.Err() == nil {
		e, s := r.pools.next(r.tuning.Concurrency)
		if e == nil {
			return
		}
		r.launch(e.Value.(*target[K, T, V]), s)
	}
}

// launch probes t in slot s. The caller holds the mutex.
func (r *run[K, T, V]) launch(t *target[K, T, V], s *slot) {
	t.dequeue()
	ctx, cancel := context.WithCancel(r.ctx)
	t.cancel = cancel
	value, requested, timeout := t.value, t.requested, r.tuning.Timeout

	r.workers.Go(func() {
		defer cancel()
		r.record(t, r.probe(ctx, t.id, value, requested, timeout, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.pools.demote(s)
			r.dispatch()
		}))

		r.mu.Lock()
		defer r.mu.Unlock()
		r.pools.release(s)
		t.cancel = nil
		if t.again && !t.dropped {
			t.again = false
			r.enqueueUrgent(t)
		}
		r.dispatch()
	})
}
