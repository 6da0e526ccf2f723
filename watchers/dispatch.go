package watchers

import (
	"context"
	"time"
)

// dispatch starts as many calls as are due and have a slot and a turn. It must follow every change to any of these.
func (p *Poller[K, T, V]) dispatch() { p.dispatchAt(p.config.Clock.Now()) }

func (p *Poller[K, T, V]) dispatchAt(now time.Time) {
	p.startCalls(now)
	p.sweepers.notify()
}

func (p *Poller[K, T, V]) startCalls(now time.Time) {
	for c := p.nextCall(now, nil); c != nil; c = p.nextCall(now, nil) {
		p.spawn(c.work)
	}
	p.setAlarm(now)
}

// callContext returns the context of scheduled calls, or nil if there are to be none.
func (p *Poller[K, T, V]) callContext() context.Context {
	switch {
	case p.run != nil:
		return p.run.ctx
	case len(p.sweepers.contexts) > 0:
		return p.sweepers.contexts[0]
	}
	return nil
}

// nextCall gives out turns until one goes to a job, and returns that job's call for the caller to run. It returns
// nil when no more can begin. spare, if set, is a call that nothing refers to any more.
func (p *Poller[K, T, V]) nextCall(now time.Time, spare *call[K, T, V]) *call[K, T, V] {
	for p.turns.wait(now) == 0 {
		q, urgent := p.nextQueue()
		if q != nil {
			p.turns.take(now, urgent)
			return p.launch(q, now, spare)
		}
		caller := p.turns.callers.Front()
		if caller == nil {
			break
		}
		p.turns.take(now, true)
		close(p.turns.callers.Remove(caller).(chan struct{}))
	}
	return nil
}

// nextQueue chooses the queue that gets the next turn. It returns nil if that is for a caller of Refresh, or nobody.
func (p *Poller[K, T, V]) nextQueue() (q *queue, urgent bool) {
	size := p.turns.slots(p.tuning.Concurrency)
	switch ctx := p.callContext(); {
	case ctx == nil || ctx.Err() != nil || p.turns.collecting:
		return nil, false
	case p.turns.limiter == nil:
		return p.pools.next(size), false
	case p.turns.streak >= maxStreak:
		if q := p.pools.nextInTurn(size, false); q != nil {
			return q, false
		}
	}
	if p.turns.callers.Len() > 0 {
		return nil, false
	}
	if q := p.pools.nextInTurn(size, true); q != nil {
		return q, true
	}
	return p.pools.nextInTurn(size, false), false
}

// launch returns the call of q's next job, in a slot.
func (p *Poller[K, T, V]) launch(q *queue, now time.Time, c *call[K, T, V]) *call[K, T, V] {
	if c == nil {
		c = new(call[K, T, V])
	}
	switch o := q.front().(type) {
	case *target[K, T, V]:
		c.begin(p, p.sharedDeadline(now, o.job.requested), now, o)
		c.job = &o.job
	case *group[K, T, V]:
		first, rest := p.distinct(o.waiting)
		c.begin(p, p.sharedDeadline(now, o.job.requested), now, first...)
		c.job, c.group, o.waiting = &o.job, o, nil
		for _, t := range rest {
			o.waiting.add(t)
		}
	}
	c.noteEarlier()
	c.slot, c.job.cancel = p.pools.take(c.job), c.cancel
	for _, t := range c.targets {
		t.waiting, t.probing = false, true
	}
	return c
}

// distinct splits targets so that no two of the first part share a key, since ProbeGroup answers by key.
func (p *Poller[K, T, V]) distinct(targets []*target[K, T, V]) (first, rest []*target[K, T, V]) {
	if p.targets.live == len(p.targets.byKey) {
		return targets, nil
	}
	taken := map[K]bool{}
	for _, t := range targets {
		if key := p.config.Topic.Key(t.value); taken[key] {
			rest = append(rest, t)
		} else {
			taken[key], first = true, append(first, t)
		}
	}
	return first, rest
}

// alarm is the one timer for the timetable, Rate and RetryAfter.
type alarm struct {
	at   instant
	stop chan struct{} // nil unless it is set
}

func (a *alarm) cancel() {
	if a.stop != nil {
		close(a.stop)
		a.stop = nil
	}
}

// setAlarm has dispatch called again when a target falls due, or when something that waits can have its turn.
func (p *Poller[K, T, V]) setAlarm(now time.Time) {
	_, at := p.timetable.first()
	if wait := p.turns.wait(now); wait > 0 && (p.turns.callers.Len() > 0 || !p.pools.idle()) {
		at = min(at, p.instant(now).add(wait))
	}
	if p.alarm.stop != nil && p.alarm.at <= at && at != endOfTime {
		return
	}
	if p.alarm.cancel(); at == endOfTime {
		return
	}
	stop := make(chan struct{})
	p.alarm = alarm{at: at, stop: stop}
	p.spawn(func() {
		if sleepUntil(p.config.Clock, p.timeOf(at), stop) {
			p.ring(stop)
		}
	})
}

// ring takes the lock, and queues the targets that have fallen due.
func (p *Poller[K, T, V]) ring(stop chan struct{}) {
	p.mu.Lock()
	defer p.unlock()
	if p.alarm.stop == stop {
		p.alarm.stop = nil
	}
	now := p.instant(p.config.Clock.Now())
	for t, due := p.timetable.first(); due <= now; t, due = p.timetable.first() {
		p.enqueue(t, never, false)
	}
	p.dispatch()
}
