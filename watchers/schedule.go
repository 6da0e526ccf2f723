package watchers

import (
	"context"
	"time"
)

// steps is how finely an interval is divided. Targets that are due in the same step share a timer.
const steps = 250

// nextPhase walks through all steps in strides of about the golden ratio, so that any number of targets is spread
// evenly.
func nextPhase(phase uint8) uint8 { return uint8((int(phase) + 97) % steps) }

// intervalOf returns t's own interval, Paused, or zero if it has that of the tuning, as it does after a panic.
func (p *Poller[K, T, V]) intervalOf(t *target[K, T, V]) (interval time.Duration) {
	if p.config.Interval == nil {
		return 0
	}
	_ = recovering(p.logContext(), "Interval", func() error {
		interval = p.config.Interval(t.value, t.observation())
		return nil
	})
	if interval == Paused {
		return Paused
	}
	return max(interval, 0)
}

// logContext has the logger for a panic under the lock.
func (p *Poller[K, T, V]) logContext() context.Context {
	if p.run == nil {
		return context.Background()
	}
	return p.run.ctx
}

// schedule decides when t is probed next, and reports whether that is left to the sweeps. It is not if t has its
// own interval or the tuning spreads sweeps: then t waits in the timetable.
func (p *Poller[K, T, V]) schedule(t *target[K, T, V], now instant) (bySweep bool) {
	if p.run == nil || t.dropped || t.pinned || t.probing {
		return false
	}
	interval := p.intervalOf(t)
	switch {
	case t.waiting && (interval != Paused || t.scheduledAs().urgent):
		return true
	case interval == Paused:
		p.unschedule(t)
		return false
	case interval == 0 && !p.tuning.Spread:
		p.timetable.remove(t)
		return true
	case interval == 0:
		interval = p.tuning.Interval
	}
	if due := t.due(interval, p.tuning.Spread); due > now {
		p.timetable.put(t, due)
	} else {
		p.enqueue(t, never, false)
	}
	return false
}

// scheduleInSweep queues t if the sweep that began at began should probe it. Backoff is rounded down to a sweep, so
// that its cap holds.
func (p *Poller[K, T, V]) scheduleInSweep(t *target[K, T, V], began instant) {
	resting := t.resting && t.moment != nil
	if t.resting = false; !resting && p.schedule(t, began) && (t.waiting || t.retryBy(p.tuning.Interval) < began.add(p.tuning.Interval)) {
		p.enqueue(t, began, false)
	}
}

// due returns when t should next be probed, at a whole step of its interval.
func (t *target[K, T, V]) due(interval time.Duration, spread bool) instant {
	if t.polled == never {
		return never
	}
	interval = min(interval, 1<<61) // That is 73 years, and leaves room for the sums below.
	step := instant(max(interval/steps, 1))
	latest := max(t.retryBy(interval), t.polled.add(time.Duration(step*steps)))
	// A group keeps to its phase, so that targets which were once probed apart come to share a call again.
	if !spread && t.group == nil {
		return latest - latest%step
	}
	period := step * steps
	return latest - ((latest-step*instant(t.groupPhase()))%period+period)%period
}

// retryBy returns the end of t's backoff, counting from when the failed probe began. The delay doubles up to eight
// intervals, capped at 30 seconds or else one interval. Its jitter is the same for all of a group, which would
// otherwise be called for some of its targets at every sweep.
func (t *target[K, T, V]) retryBy(interval time.Duration) instant {
	const longest = 30 * time.Second
	switch {
	case t.failure == nil || t.failure.count == 0:
		return never
	case interval >= longest:
		return t.polled.add(interval)
	}
	delay := float64(interval<<min(t.failure.count-1, 4)) * (0.8 + 0.4*float64(t.groupPhase())/steps)
	return t.polled.add(min(time.Duration(delay), 8*interval, longest))
}

func (t *target[K, T, V]) groupPhase() uint8 {
	if t.group != nil {
		return t.group.phase
	}
	return t.phase
}

// enqueue has t probed as soon as there is room, ahead of the sweep if it is urgent. requested is when that was
// asked for.
func (p *Poller[K, T, V]) enqueue(t *target[K, T, V], requested instant, urgent bool) {
	p.timetable.remove(t)
	if t.group != nil && !t.waiting {
		t.group.waiting.add(t)
	}
	t.waiting = true
	j := t.scheduledAs()
	j.requested = max(j.requested, requested)
	if j.queued && urgent && !j.urgent {
		j.dequeue()
	}
	j.urgent = j.urgent || urgent
	// A probe in flight may have read the target before the change that the caller has in mind. The job is queued
	// when that probe ends.
	if !j.queued && j.cancel == nil {
		p.queueJob(t)
	}
}

// queueJob queues the job of t, which may be its group's.
func (p *Poller[K, T, V]) queueJob(t *target[K, T, V]) {
	if t.group != nil {
		p.pools.enqueue(t.group)
	} else {
		p.pools.enqueue(t)
	}
}

// unschedule ends t's wait, be it in the timetable or in a queue.
func (p *Poller[K, T, V]) unschedule(t *target[K, T, V]) {
	p.timetable.remove(t)
	if !t.waiting {
		return
	}
	t.waiting = false
	if g := t.group; g != nil {
		if g.waiting.remove(t); len(g.waiting) > 0 {
			return
		}
	}
	j := t.scheduledAs()
	j.dequeue()
	j.urgent, j.requested = false, never
}
