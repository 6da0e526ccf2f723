package watchers

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
)

// settle records the reply for each of c's targets, gives back its slot and schedules what follows.
func (c *call[K, T, V]) settle(r reply[K, V], now time.Time) {
	p := c.poller
	c.settled = true
	c.deadline.release(c)
	if r.all.Err != nil {
		if c.cancelled = c.whyCancelled(); c.cancelled != nil {
			p.obey(r.all.Err, now)
			r.all.Err = c.cancelled
		}
	}
	if c.job != nil {
		p.pools.release(&c.slot)
		c.job.cancel, c.job.sluggish = nil, c.slot.late
	}
	if c.group != nil {
		c.job.failing = r.all.Err != nil
	}

	// A group's failure is logged once, not for each of what may be thousands of targets.
	together := len(c.targets) > 1
	failed, recovered := 0, 0
	var lastErr error
	for i, t := range c.targets {
		answer := r.all
		if r.byKey != nil {
			var answered bool
			if answer, answered = r.byKey[p.config.Topic.Key(c.values[i])]; !answered {
				answer.Err = errLeftOut
			}
		}
		failedBefore := t.failure != nil
		c.settleTarget(t, answer, now, !together)
		if t.failure != nil && !failedBefore {
			failed, lastErr = failed+1, t.failure.err
		} else if t.failure == nil && failedBefore {
			recovered++
		}
	}
	if together && failed+recovered > 0 {
		c.logGroup(failed, recovered, lastErr)
	}

	c.requeue()
	if p.turns.sincePause++; now.Before(p.turns.pausedUntil) {
		p.turns.sincePause = 0
	}
	if p.run != nil && c.cancelled == nil {
		p.run.series.duration.Observe(now.Sub(c.began).Seconds())
		if r.all.Err != nil || r.byKey == nil && r.all.State != Absent && r.all.State != Present {
			p.run.series.errors.Inc()
		}
	}
}

// whyCancelled returns an error if c failed because its caller gave up, or because its targets were dropped.
func (c *call[K, T, V]) whyCancelled() error {
	if err := ended(c.deadline.parent); err != nil {
		return err
	}
	if errors.Is(context.Cause(c.ctx), context.Canceled) {
		return context.Canceled
	}
	return nil
}

func (c *call[K, T, V]) settleTarget(t *target[K, T, V], answer Observation[V], now time.Time, logged bool) {
	p := c.poller
	if c.job != nil {
		t.probing = false
	}
	throttled := p.obey(answer.Err, now)
	switch {
	case c.cancelled != nil || t.dropped && t.recorded < c.number:
		c.result = t.observation().after(answer, now)
	case t.recorded > c.number:
		c.result = t.observation()
		t.polled = max(t.polled, p.instant(c.began))
	default:
		c.result = p.record(t, answer, c.number, now, logged)
		t.polled = p.instant(c.began)
		// A refusal that follows other calls is not the target's fault, since those may have used up the quota.
		if f := t.failure; f != nil && (!throttled || c.firstAfterPause || f.count > promptRetries) {
			f.count++
		}
		if j := t.scheduledAs(); t.waiting && !j.urgent && j.requested <= t.polled && c.job == nil {
			p.unschedule(t) // Refresh has done what the target was waiting for.
		}
		if throttled && t.failure.count <= promptRetries && p.run != nil {
			// An urgent job is the only kind that a paused target keeps.
			p.enqueue(t, never, p.intervalOf(t) == Paused)
		}
	}
	p.schedule(t, p.instant(now))
}

// requeue queues c's job again if a probe was asked for while c was in flight.
func (c *call[K, T, V]) requeue() {
	switch t := c.targets[0]; {
	case c.job == nil || c.job.queued:
	case c.group != nil && len(c.group.waiting) > 0:
		c.poller.queueJob(c.group.waiting[0])
	case c.group == nil && t.group == nil && t.waiting:
		c.poller.queueJob(t)
	}
}

func (c *call[K, T, V]) logGroup(failed, recovered int, err error) {
	name := c.subject().group
	c.poller.log(func(log logr.Logger) {
		if failed > 0 {
			log.Info("Targets became unknown", "group", name, "targets", failed, "error", err.Error())
		}
		if recovered > 0 {
			log.Info("Targets are known again", "group", name, "targets", recovered)
		}
	})
}
