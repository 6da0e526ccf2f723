package watchers

import (
	"context"
	"time"
)

// deadline times the calls that began at nearly the same moment. A timer for each would be most of the cost of a
// sweep, so a call may lose up to a hundredth of its timeout.
type deadline[K comparable, T, V any] struct {
	poller      *Poller[K, T, V]
	parent, ctx context.Context
	cancel      context.CancelFunc // called once it has no calls left
	began       time.Time
	timeout     time.Duration
	requested   instant
	calls       []*call[K, T, V] // those that are not settled
}

type requestedAtKey struct{}

// requestedAt returns, inside a Probe, when the poll was asked for: the start of the sweep, which all its
// probes share, or the moment of the latest PollNow or Refresh of the target. An answer fetched since then is
// fresh enough.
func requestedAt(ctx context.Context) time.Time {
	at, _ := ctx.Value(requestedAtKey{}).(time.Time)
	return at
}

func (p *Poller[K, T, V]) newDeadline(parent context.Context, now time.Time, requested instant) *deadline[K, T, V] {
	d := &deadline[K, T, V]{poller: p, parent: parent, began: now, timeout: p.tuning.Timeout, requested: requested}
	asked := now
	if requested != never {
		asked = p.timeOf(requested)
	}
	d.ctx, d.cancel = withTimeout(context.WithValue(parent, requestedAtKey{}, asked), p.config.Clock, now, d.timeout)
	return d
}

// sharedDeadline returns the deadline for a scheduled call that begins now.
func (p *Poller[K, T, V]) sharedDeadline(now time.Time, requested instant) *deadline[K, T, V] {
	d, parent := p.deadline, p.callContext()
	// An injected clock may have stood still while the real time that it allows a call ran out.
	if d != nil && isReal(p.config.Clock) && d.parent == parent && d.requested == requested && d.timeout == p.tuning.Timeout && now.Sub(d.began) < d.timeout/100 && d.ctx.Err() == nil {
		return d
	}
	d = p.newDeadline(parent, now, requested)
	p.deadline = d
	p.spawn(func() {
		if sleepUntil(p.config.Clock, now.Add(d.timeout/4), d.ctx.Done()) {
			d.demote()
		}
		d.enforce()
	})
	return d
}

// demote takes the lock, and moves the calls that are still running to the slow pool.
func (d *deadline[K, T, V]) demote() {
	p := d.poller
	p.mu.Lock()
	defer p.unlock()
	for _, c := range d.calls {
		p.pools.demote(&c.slot)
	}
	p.dispatch()
}

// enforce takes the lock, and returns when all of d's calls are settled. It abandons those that outlive d.
func (d *deadline[K, T, V]) enforce() {
	<-d.ctx.Done()
	p := d.poller
	p.mu.Lock()
	defer p.unlock()
	if len(d.calls) == 0 {
		return
	}
	for now := p.config.Clock.Now(); len(d.calls) > 0; {
		c := d.calls[0]
		c.returned = p.abandoned.add(c.subject())
		c.settle(c.tooLate(), now)
	}
	p.dispatch()
}

func (d *deadline[K, T, V]) release(c *call[K, T, V]) {
	end := len(d.calls) - 1
	d.calls[c.index], d.calls[end].index = d.calls[end], c.index
	d.calls[end], d.calls = nil, d.calls[:end]
}
