package watchers

import (
	"container/list"
	"context"
	"slices"
)

// lanes shares out probe slots. Responsive targets start in the fast lane and
// failing ones in the slow lane, of which they may fill half. The rest takes in
// probes that linger in the fast lane, so that a target which has only just hung
// does not keep a fast slot until its deadline.
type lanes struct {
	responsive, failing queue
	fast, slow          int     // slots in use
	retries             int     // slow slots in use by failing targets
	lingering           []*slot // fast slots that wait to move over
}

type slot struct{ slow, retry bool }

// queue holds the targets that wait for a slot.
type queue struct {
	urgent, routine list.List
	routinesTurn    bool
}

// front returns the next in line, or nil. The two lines take turns, so PollNow
// need not wait for a long sweep and cannot starve one either.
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

func (l *lanes) queue(failing bool) *queue {
	if failing {
		return &l.failing
	}
	return &l.responsive
}

// next takes a slot for a waiting target, or returns nils if none can start.
// The caller must remove the element from its line.
func (l *lanes) next(size int) (*list.Element, *slot) {
	for len(l.lingering) > 0 && l.slow < size {
		l.lingering[0].slow = true
		l.lingering = l.lingering[1:]
		l.fast--
		l.slow++
	}
	if l.fast < size {
		if e := l.responsive.front(); e != nil {
			l.fast++
			return e, &slot{}
		}
	}
	if l.slow < size && l.retries < max(1, size/2) {
		if e := l.failing.front(); e != nil {
			l.slow++
			l.retries++
			return e, &slot{slow: true, retry: true}
		}
	}
	return nil, nil
}

func (l *lanes) linger(s *slot) {
	if !s.slow {
		l.lingering = append(l.lingering, s)
	}
}

func (l *lanes) release(s *slot) {
	if s.retry {
		l.retries--
	}
	if s.slow {
		l.slow--
		return
	}
	l.fast--
	l.lingering = slices.DeleteFunc(l.lingering, func(other *slot) bool { return other == s })
}

// hurry queues t ahead of the sweep. The caller holds the mutex.
func (r *run[K, T, V]) hurry(t *target[K, T, V]) {
	if t.cancel != nil {
		// The probe in flight may have looked before the caller's reason arose.
		t.again = true
		return
	}
	t.join(&r.lanes.queue(t.failing()).urgent)
}

// dispatch starts as many probes as there is room for. The caller holds the mutex.
func (r *run[K, T, V]) dispatch() {
	for r.ctx.Err() == nil {
		e, s := r.lanes.next(r.tuning.Concurrency)
		if e == nil {
			return
		}
		r.launch(e.Value.(*target[K, T, V]), s)
	}
}

// launch probes t in slot s. The caller holds the mutex.
func (r *run[K, T, V]) launch(t *target[K, T, V], s *slot) {
	t.leaveLine()
	ctx, cancel := context.WithCancel(r.ctx)
	t.cancel = cancel
	value, requested, timeout := t.value, t.requested, r.tuning.Timeout

	r.workers.Go(func() {
		defer cancel()
		r.record(t, r.probe(ctx, t.id, value, requested, timeout, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.lanes.linger(s)
			r.dispatch()
		}))

		r.mu.Lock()
		defer r.mu.Unlock()
		r.lanes.release(s)
		t.cancel = nil
		if t.again && !t.dropped {
			t.again = false
			r.hurry(t)
		}
		r.dispatch()
	})
}
