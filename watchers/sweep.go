package watchers

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

var errStopped = errors.New("the poller has stopped")

// Sweep lists the targets, probes all that are not paused, and returns when every result is recorded and
// published. It ignores backoff and the targets' own intervals, but keeps to Concurrency, Rate and [RetryAfter].
// It also works before Start, so a test need not run the poller at all.
//
// Sweep fails if List does, or if ctx ends or the poller stops first. A failed probe is only an Unknown observation.
func (p *Poller[K, T, V]) Sweep(ctx context.Context) error {
	// This context is the call's own, so it can be told from that of another call.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.awaitResume(ctx)
	err := p.relist(ctx)
	if ctx.Err() == nil {
		err = errors.Join(err, p.probeAll(ctx))
	}
	if err != nil {
		return fmt.Errorf("sweeping watcher %q: %w", p.config.Name, err)
	}
	return nil
}

// sweepers is the calls of Sweep that are waiting for probes.
type sweepers struct {
	contexts []context.Context
	changed  chan struct{} // closed at the next dispatch, or nil
}

func (s *sweepers) notify() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// probeAll takes the lock, queues every target and waits for each in turn.
func (p *Poller[K, T, V]) probeAll(ctx context.Context) error {
	p.mu.Lock()
	defer p.unlock()
	p.sweepers.contexts = append(p.sweepers.contexts, ctx)
	defer p.leaveSweepers(ctx)

	r, targets, numbered, began := p.run, p.targets.inOrder, p.numbered, p.instant(p.config.Clock.Now())
	pending := func(t *target[K, T, V]) bool {
		return t.recorded <= numbered && !t.dropped && !t.pinned && p.intervalOf(t) != Paused
	}
	for _, t := range targets {
		if pending(t) {
			p.enqueue(t, began, false)
		}
	}
	for _, t := range targets {
		for pending(t) {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if !t.waiting && !t.probing {
				p.enqueue(t, began, false) // Its probe was cancelled along with another call of Sweep.
			}
			p.awaitDispatch(ctx)
		}
	}
	if r != nil && r != p.run {
		return errStopped
	}
	return nil
}

// awaitDispatch starts what can be started, and lets go of the lock until something has changed.
func (p *Poller[K, T, V]) awaitDispatch(ctx context.Context) {
	p.startCalls(p.config.Clock.Now()) // Not dispatch, or two calls of Sweep would keep waking each other.
	if p.sweepers.changed == nil {
		p.sweepers.changed = make(chan struct{})
	}
	changed := p.sweepers.changed
	p.unlock()
	defer p.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

func (p *Poller[K, T, V]) leaveSweepers(ctx context.Context) {
	p.sweepers.contexts = slices.DeleteFunc(p.sweepers.contexts, func(other context.Context) bool { return other == ctx })
	if p.callContext() == nil {
		for t := range p.targets.all() {
			p.unschedule(t)
		}
	}
	p.dispatch()
}
