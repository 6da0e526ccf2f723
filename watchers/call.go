package watchers

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var (
	errProbeExited = errors.New("the goroutine of the probe exited")
	errLeftOut     = errors.New("the answer for its group left it out")
)

// call is one call of Probe or ProbeGroup. It is settled once: when it returns, or when it is abandoned at its
// deadline, whichever comes first.
type call[K comparable, T, V any] struct {
	poller  *Poller[K, T, V]
	targets []*target[K, T, V]
	values  []T // the targets' values when the call began
	// These hold the usual single target, which saves two allocations.
	oneTarget [1]*target[K, T, V]
	oneValue  [1]T

	number           uint64
	requested, began time.Time
	slowAfter        time.Duration
	parent, ctx      context.Context
	cancel           context.CancelFunc
	earlier          []chan struct{} // the abandoned calls that it must wait for

	// Only a scheduled call has a job and a slot.
	job   *job
	group *group[K, T, V]
	slot  slot

	// Guarded by the poller's mutex, until the call is settled.
	settled   bool
	returned  chan struct{}  // set if it was abandoned
	result    Observation[V] // of its last target
	cancelled error          // set if its caller gave up, which says nothing about the targets
}

// reply is what a call returned: an answer for each key, or else one for all of its targets.
type reply[K comparable, V any] struct {
	all   Observation[V]
	byKey map[K]Observation[V]
}

type requestedAtKey struct{}

// requestedAt returns, inside a Probe, when the poll was asked for: the start of the sweep, which all its
// probes share, or the moment of the latest PollNow or Refresh of the target. An answer fetched since then is
// fresh enough.
func requestedAt(ctx context.Context) time.Time {
	if at, ok := ctx.Value(requestedAtKey{}).(*time.Time); ok {
		return *at
	}
	return time.Time{}
}

func (p *Poller[K, T, V]) newCall(parent context.Context, now, requested time.Time, targets ...*target[K, T, V]) *call[K, T, V] {
	p.numbered++
	c := &call[K, T, V]{poller: p, number: p.numbered, requested: requested, began: now, slowAfter: p.tuning.Timeout / 4, parent: parent}
	c.targets, c.values = append(c.oneTarget[:0], targets...), c.oneValue[:0]
	for _, t := range targets {
		c.values = append(c.values, t.value)
	}
	c.ctx, c.cancel = withTimeout(context.WithValue(parent, requestedAtKey{}, &c.requested), p.config.Clock, now, p.tuning.Timeout)
	if len(p.abandoned) > 0 {
		c.earlier = slices.Clone(p.abandoned[c.subject()])
	}
	return c
}

func (c *call[K, T, V]) inBulk() bool { return len(c.values) > 1 || c.poller.config.Probe == nil }

func (c *call[K, T, V]) subject() (s subject[K]) {
	if c.inBulk() {
		s.group, _ = c.poller.config.groupOf(c.values[0])
	} else {
		s.target = c.poller.identify(c.values[0])
	}
	return s
}

// work runs c, and then any scheduled calls that can follow it, without the cost of a goroutine for each.
func (c *call[K, T, V]) work() {
	defer func() {
		if c != nil {
			c.finish(reply[K, V]{all: Observation[V]{Err: errProbeExited}}, false)
		}
	}()
	for c != nil {
		timer := c.supervise()
		answer := c.ask()
		if timer != nil {
			timer.Stop()
		}
		c = c.finish(answer, true)
	}
}

// supervise has a scheduled call moved to the slow pool after a quarter of its timeout, and abandoned at its
// deadline. On the real clock, a quick call costs only the timer that is returned.
func (c *call[K, T, V]) supervise() *time.Timer {
	if c.job == nil {
		return nil // Its caller is waiting for it.
	}
	injected := c.poller.config.Clock
	if _, ok := injected.(clock.RealClock); ok {
		return time.AfterFunc(c.slowAfter, c.turnSlow)
	}
	go func() {
		sleepUntil(injected, c.began.Add(c.slowAfter), c.ctx.Done())
		c.turnSlow()
	}()
	return nil
}

// turnSlow takes the lock.
func (c *call[K, T, V]) turnSlow() {
	p := c.poller
	p.mu.Lock()
	if !c.settled {
		p.pools.demote(&c.slot)
		p.dispatch()
	}
	p.unlock()
	c.awaitOrAbandon()
}

// awaitOrAbandon takes the lock, and returns when c is settled, by its deadline at the latest.
func (c *call[K, T, V]) awaitOrAbandon() {
	<-c.ctx.Done()
	p := c.poller
	p.mu.Lock()
	defer p.unlock()
	if !c.settled {
		c.returned = p.abandoned.add(c.subject())
		c.settle(c.tooLate(), p.config.Clock.Now())
		p.dispatch()
	}
}

func (c *call[K, T, V]) tooLate() reply[K, V] {
	err := context.Cause(c.ctx)
	if slices.ContainsFunc(c.earlier, func(returned chan struct{}) bool { return !isClosed(returned) }) {
		err = fmt.Errorf("an earlier probe is still running: %w", err)
	}
	return reply[K, V]{all: Observation[V]{Err: err}}
}

// ask calls Probe or ProbeGroup, without the lock.
func (c *call[K, T, V]) ask() (r reply[K, V]) {
	for _, returned := range c.earlier {
		select {
		case <-returned:
		case <-c.ctx.Done():
		}
	}
	config := &c.poller.config
	switch {
	case c.ctx.Err() != nil:
		return c.tooLate()
	case !c.inBulk():
		r.all.Err = recovering(c.ctx, "Probe", func() (err error) {
			r.all.State, r.all.Value, err = config.Probe(c.ctx, c.values[0])
			return err
		})
		return r
	}
	err := recovering(c.ctx, "ProbeGroup", func() (err error) {
		r.byKey, err = config.ProbeGroup(c.ctx, slices.Clone(c.values)) // It may well sort them.
		return err
	})
	if err != nil {
		return reply[K, V]{all: Observation[V]{Err: err}}
	}
	if len(r.byKey) == 0 {
		return reply[K, V]{all: Observation[V]{Err: errLeftOut}}
	}
	return r
}

// finish takes the lock, and settles a call that has returned. If the worker can go on, it returns the next call.
func (c *call[K, T, V]) finish(r reply[K, V], goOn bool) (next *call[K, T, V]) {
	p := c.poller
	late := c.ctx.Err() != nil
	defer c.cancel()
	p.mu.Lock()
	defer p.unlock()
	now := p.config.Clock.Now()
	switch {
	case c.settled:
		p.abandoned.finish(c.subject(), c.returned)
		p.obey(r.all.Err, now)
	case late:
		p.obey(r.all.Err, now)
		c.settle(c.tooLate(), now)
	default:
		c.settle(r, now)
	}
	if goOn && c.job != nil {
		next = p.nextCall(now)
	}
	p.dispatchAt(now)
	return next
}

// recovering calls f and turns a panic into an error. The stack goes to the log only, because the error may
// end up in a condition or an Event.
func recovering(ctx context.Context, name string, f func() error) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("%s panicked: %v", name, reason)
			log.FromContext(ctx).Error(err, "Recovered from a panic", "stack", string(debug.Stack()))
		}
	}()
	return f()
}
