package watchers

import (
	"context"
	"math"
	"time"

	"k8s.io/utils/clock"
)

// realGrace is the real time that a call gets under an injected clock. A test steps that clock without knowing
// whether a probe is in flight, and must not time out a healthy one.
const realGrace = 500 * time.Millisecond

// instant is a time on a poller's clock, counted from its epoch. It is a third the size of a time.Time, and cannot
// lose its monotonic reading.
type instant int64

const (
	// never is earlier than any instant, with room to add durations.
	never = instant(-1 << 62)
	// endOfTime is later than any instant.
	endOfTime = instant(math.MaxInt64)
)

// add saturates, so that a wait of centuries does not wrap round into the past.
func (i instant) add(d time.Duration) instant {
	if d > 0 && i > endOfTime-instant(d) {
		return endOfTime
	}
	return i + instant(d)
}

func (p *Poller[K, T, V]) instant(t time.Time) instant { return instant(t.Sub(p.epoch)) }

func (p *Poller[K, T, V]) timeOf(i instant) time.Time { return p.epoch.Add(time.Duration(i)) }

func isReal(c clock.Clock) bool {
	_, ok := c.(clock.RealClock)
	return ok
}

// sleepUntil reports whether the clock reached at before stop was closed or sent to.
func sleepUntil(c clock.Clock, at time.Time, stop <-chan struct{}) bool {
	for {
		now := c.Now()
		if !now.Before(at) {
			return true
		}
		timer := c.NewTimer(at.Sub(now))
		if c.Since(now) >= time.Millisecond {
			timer.Stop() // The clock was stepped just before the timer was set, which would be late by that step.
			continue
		}
		select {
		case <-timer.C():
			return true
		case <-stop:
			timer.Stop()
			return false
		}
	}
}

// timeoutError is the cause of a context that withTimeout ended.
type timeoutError time.Duration

func (e timeoutError) Error() string { return "no answer within " + time.Duration(e).String() }
func (e timeoutError) Unwrap() error { return context.DeadlineExceeded }

// withTimeout is context.WithTimeout on the given clock, counting from began.
func withTimeout(parent context.Context, c clock.Clock, began time.Time, timeout time.Duration) (context.Context, context.CancelFunc) {
	if isReal(c) {
		return context.WithDeadlineCause(parent, began.Add(timeout), timeoutError(timeout))
	}
	ctx, cancel := context.WithCancelCause(parent)
	graceEnds := time.Now().Add(realGrace)
	go func() {
		if sleepUntil(c, began.Add(timeout), ctx.Done()) && sleepUntil(clock.RealClock{}, graceEnds, ctx.Done()) {
			cancel(timeoutError(timeout))
		}
	}()
	return ctx, func() { cancel(nil) }
}

// ended is ctx.Err, but also compares the deadline with the clock. A dialler that inherited the deadline can
// fail just before the context's own timer fires.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
