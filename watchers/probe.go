package watchers

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var errNoVerdict = errors.New("the probe gave no verdict")

// outcome is the result of one probe. err is set exactly if state is Unknown.
type outcome[V any] struct {
	state State
	value V
	err   error

	number    uint64 // orders probes by their beginning
	began     time.Time
	cancelled bool // the caller gave up, which says nothing about the target
}

type requestedAtKey struct{}

// requestedAt returns, inside a Probe, when the poll was asked for: the start of the sweep, which all its
// probes share, or the moment of the latest PollNow or Refresh of the target. An answer fetched since then is
// fresh enough.
func requestedAt(ctx context.Context) time.Time {
	at, _ := ctx.Value(requestedAtKey{}).(time.Time)
	return at
}

// probe calls Probe and returns by the deadline, whether Probe does or not. It calls onSlow, if set, once a
// quarter of the timeout has passed.
func (p *Poller[K, T, V]) probe(parent context.Context, id identity[K], value T, requested time.Time, timeout time.Duration, onSlow func()) outcome[V] {
	out := outcome[V]{number: p.probes.Add(1), began: p.config.Clock.Now()}
	ctx, cancel := withTimeout(context.WithValue(parent, requestedAtKey{}, requested), p.config.Clock, timeout)
	defer cancel()

	var slow <-chan time.Time
	if onSlow != nil {
		timer := p.config.Clock.NewTimer(timeout / 4)
		defer timer.Stop()
		slow = timer.C()
	}
	await := func(returned <-chan struct{}) bool {
		for {
			select {
			case <-slow:
				onSlow()
			case <-returned:
				return ctx.Err() == nil
			case <-ctx.Done():
				return false
			}
		}
	}

	out.state, out.value, out.err = p.call(ctx, id, value, await)
	if out.err != nil {
		out.state = Unknown
		if err := ended(parent); err != nil {
			out.err, out.cancelled = err, true
		}
	}
	return out
}

// call runs Probe on a goroutine of its own, so that it can be abandoned at the deadline. await reports
// whether a channel was closed before ctx ended.
func (p *Poller[K, T, V]) call(ctx context.Context, id identity[K], target T, await func(<-chan struct{}) bool) (State, V, error) {
	var none V
	for _, earlier := range p.abandoned.of(id) {
		if !await(earlier) {
			return Unknown, none, fmt.Errorf("an earlier probe is still running: %w", context.Cause(ctx))
		}
	}
	if ctx.Err() != nil {
		return Unknown, none, context.Cause(ctx)
	}

	var state State
	var value V
	var err error
	returned := make(chan struct{})
	go func() {
		defer p.abandoned.finish(id, returned)
		err = recovering(ctx, "Probe", func() (err error) {
			state, value, err = p.config.Probe(ctx, target)
			return err
		})
	}()
	if !await(returned) {
		p.abandoned.add(id, returned)
		return Unknown, none, context.Cause(ctx)
	}
	if err == nil && state != Absent && state != Present {
		err = fmt.Errorf("%w: it returned %s and no error", errNoVerdict, state)
	}
	return state, value, err
}

// ended is ctx.Err, but also compares the deadline with the clock. A dialler that inherited the deadline can
// fail just before the context's own timer fires.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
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

// timeoutError is the cause of a context that withTimeout ended.
type timeoutError time.Duration

func (e timeoutError) Error() string { return "no answer within " + time.Duration(e).String() }
func (e timeoutError) Unwrap() error { return context.DeadlineExceeded }

// withTimeout is context.WithTimeout on the given clock.
func withTimeout(parent context.Context, c clock.Clock, timeout time.Duration) (context.Context, context.CancelFunc) {
	if _, ok := c.(clock.RealClock); ok {
		return context.WithTimeoutCause(parent, timeout, timeoutError(timeout))
	}
	ctx, cancel := context.WithCancelCause(parent)
	timer := c.NewTimer(timeout)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer timer.Stop()
		select {
		case <-timer.C():
			cancel(timeoutError(timeout))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		cancel(nil)
		<-stopped
	}
}
