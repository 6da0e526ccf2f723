package watchers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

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

	number   uint64
	began    time.Time
	deadline *deadline[K, T, V]
	index    int // its place in deadline.calls, until it is settled
	ctx      context.Context
	cancel   context.CancelFunc
	earlier  []chan struct{} // the abandoned calls that it must wait for

	firstAfterPause bool

	// Only a scheduled call has a job and a slot.
	job   *job
	group *group[K, T, V]
	slot  slot

	// Guarded by the poller's mutex, until the call is settled.
	settled   bool
	returned  func()         // set if it was abandoned
	result    Observation[V] // of its last target
	cancelled error          // set if its caller gave up, which says nothing about the targets
}

// reply is what a call returned: an answer for each key, or else one for all of its targets.
type reply[K comparable, V any] struct {
	all   Observation[V]
	byKey map[K]Observation[V]
}

// begin makes c a new call under a deadline. If c's last call had the same one, it passes on its context.
func (c *call[K, T, V]) begin(p *Poller[K, T, V], d *deadline[K, T, V], now time.Time, targets ...*target[K, T, V]) {
	p.numbered++
	if c.deadline != d || c.ctx.Err() != nil {
		if c.cancel != nil {
			c.cancel()
		}
		c.ctx, c.cancel = context.WithCancel(d.ctx)
	}
	*c = call[K, T, V]{poller: p, number: p.numbered, began: now, firstAfterPause: p.turns.sincePause == 0, deadline: d, ctx: c.ctx, cancel: c.cancel}
	c.targets, c.values = append(c.oneTarget[:0], targets...), c.oneValue[:0]
	for _, t := range targets {
		c.values = append(c.values, t.value)
	}
	d.calls = append(d.calls, c)
	c.index = len(d.calls) - 1
}

// noteEarlier finds the abandoned calls that c must wait for.
func (c *call[K, T, V]) noteEarlier() {
	if len(c.poller.abandoned) > 0 {
		c.earlier = slices.Clone(c.poller.abandoned[c.subject()])
	}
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
		c = c.finish(c.ask(), true)
	}
}

func (c *call[K, T, V]) tooLate() reply[K, V] {
	err := cmp.Or(context.Cause(c.ctx), context.Cause(c.deadline.ctx)) // A parent ends just before its children.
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
	if len(c.earlier) > 0 {
		c.poller.awaitTurn(c.ctx) // Its first turn is long past, and many such calls may be set free together.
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
		for _, answer := range r.byKey {
			mustBeUsable(answer.Err)
		}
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

// finish takes the lock, and settles a call that has returned. If the worker can go on, it returns the next call,
// in the same memory.
func (c *call[K, T, V]) finish(r reply[K, V], goOn bool) (next *call[K, T, V]) {
	p := c.poller
	late := c.ctx.Err() != nil
	p.mu.Lock()
	defer p.unlock()
	now := p.config.Clock.Now()
	switch {
	case c.settled:
		c.returned()
		p.obey(r.all.Err, now)
	case late:
		p.obey(r.all.Err, now)
		c.settle(c.tooLate(), now)
	default:
		c.settle(r, now)
	}
	d := c.deadline
	if goOn && c.job != nil {
		next = p.nextCall(now, c)
	}
	if next == nil {
		c.cancel()
	}
	p.dispatchAt(now)
	if len(d.calls) == 0 {
		d.cancel()
	}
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
	err = f()
	mustBeUsable(err)
	return err
}

// mustBeUsable has an error that is a nil pointer panic where that is recovered, and not later under the lock.
func mustBeUsable(err error) {
	if err != nil {
		_ = err.Error()
	}
}
