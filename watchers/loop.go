package watchers

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-logr/logr"
)

var (
	errListRunning = errors.New("an earlier call of List is still running")
	errListExited  = errors.New("the goroutine of List exited")
)

// listings is the state of the calls of List.
type listings struct {
	count    uint32
	found    int           // targets in the latest
	returned chan struct{} // closed when the latest has returned
	err      error         // of the latest

	wholeObjects bool // some have returned more than names, so a probe may need more
}

func (p *Poller[K, T, V]) loop(r *run) {
	// It lets the wait between sweeps end on one channel.
	defer context.AfterFunc(r.ctx, p.wakeLoop)()
	p.awaitResume(r.ctx)
	for r.ctx.Err() == nil {
		began := p.config.Clock.Now()
		p.sweep(r, began)
		p.awaitNextSweep(r, began)
	}
}

func (p *Poller[K, T, V]) wakeLoop() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// awaitNextSweep takes the lock, and waits until the sweep after the one at began is due.
func (p *Poller[K, T, V]) awaitNextSweep(r *run, began time.Time) {
	jitter := rand.Float64() / 10 //nolint:gosec // Jitter need not be secret.
	for r.ctx.Err() == nil {
		p.mu.Lock()
		next := began.Add(p.tuning.Interval - time.Duration(jitter*float64(p.tuning.Interval)))
		if next.Before(p.turns.pausedUntil) {
			next = p.turns.pausedUntil
		}
		r.nextSweep = next
		p.unlock()
		if !p.config.Clock.Now().Before(next) {
			return
		}
		p.loopDue.Store(&next)
		sleepUntil(p.config.Clock, next, p.wake)
	}
}

// sweep takes the lock, lists the targets and queues those that are due. It waits for no probe.
func (p *Poller[K, T, V]) sweep(r *run, began time.Time) {
	// Twice the timeout, since a caller of Sweep may be listing first.
	timeout := p.currentTuning().listTimeout()
	p.loopDue.Store(new(began.Add(timeout).Add(timeout)))
	_ = p.relist(r.ctx) // It is logged, and the known targets are polled.
	if r.ctx.Err() != nil {
		return
	}

	targets, at := p.snapshot(), p.instant(began)
	for i := range p.inBatches(len(targets)) {
		if i == 0 {
			p.pools.beginSweep()
			p.turns.collecting = p.config.ProbeGroup != nil
		}
		p.scheduleInSweep(targets[i], at)
	}
	p.mu.Lock()
	defer p.unlock()
	p.turns.collecting = false
	p.dispatch()
}

// relist takes the lock, and makes what List returns the set of targets.
func (p *Poller[K, T, V]) relist(ctx context.Context) error {
	select {
	case p.listTurn <- struct{}{}:
		defer func() { <-p.listTurn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	began := p.config.Clock.Now()
	values, err := p.list(ctx, began)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err == nil {
		err = p.adoptAll(ctx, values)
	}
	if err == nil {
		p.dropUnlisted()
	}

	p.mu.Lock()
	defer p.unlock()
	p.obey(err, p.config.Clock.Now())
	p.reportList(began, len(values), err)
	return err
}

// adoptAll takes the lock. A value that causes a panic, as a nil one does, fails the listing but hides no other.
func (p *Poller[K, T, V]) adoptAll(ctx context.Context, values []T) (first error) {
	for i := range p.inBatches(len(values)) {
		if err := recovering(ctx, "List", func() error { p.adoptListed(values[i]); return nil }); err != nil && first == nil {
			first, ctx = err, logr.NewContext(ctx, logr.Discard()) // One stack is enough.
		}
	}
	return first
}

// list takes the lock, calls List and gives up on it at the deadline. One call runs at a time.
func (p *Poller[K, T, V]) list(ctx context.Context, began time.Time) ([]T, error) {
	p.mu.Lock()
	if earlier := p.listings.returned; earlier != nil && !isClosed(earlier) {
		p.unlock()
		return nil, errListRunning
	}
	timeout := p.tuning.listTimeout()
	deadline := began.Add(timeout)
	p.listDue.Store(&deadline)
	ctx, cancel := withTimeout(ctx, p.config.Clock, began, timeout)
	defer cancel()

	var values []T
	err := errListExited // so that runtime.Goexit does not read as an empty list
	returned := make(chan struct{})
	p.listings.count, p.listings.found = p.listings.count+1, 0
	p.listings.returned = returned
	p.spawn(func() {
		defer close(returned)
		defer p.listDue.CompareAndSwap(&deadline, nil)
		err = recovering(ctx, "List", func() (err error) {
			values, err = p.config.List(ctx)
			return err
		})
	})
	p.unlock()
	select {
	case <-returned:
		return values, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// dropUnlisted takes the lock, and drops and publishes the targets that the latest listing left out.
func (p *Poller[K, T, V]) dropUnlisted() {
	unlisted := func(t *target[K, T, V]) bool { return t.keepUntil < p.listings.count && !t.pinned }
	p.mu.Lock()
	defer p.unlock()
	if p.listings.found == len(p.targets.inOrder) {
		return
	}
	// The keys come from the index, since a List that reuses its buffer changes those of earlier values.
	done := 0
	for key, first := range p.targets.byKey {
		left := false
		for t := first; t != nil; t = t.sibling {
			if !t.dropped && unlisted(t) {
				p.remove(key, t)
				p.publish(t, "it has left the list")
				left = true
			}
		}
		// If an object was replaced by one of the same name, we have just published the old one. Events merge by
		// key, so publish the new one after it.
		if left {
			if t := p.targets.current(key); t != nil && t.recorded > 0 {
				p.publish(t, "it replaces a target of the same key")
			}
		}
		done++
		p.endBatch(done)
	}
	// A new slice, since the old one may be someone's snapshot.
	p.targets.inOrder = slices.AppendSeq(make([]*target[K, T, V], 0, p.targets.live), p.targets.all())
}

func (p *Poller[K, T, V]) reportList(began time.Time, targets int, err error) {
	failed := p.listings.err != nil
	if p.listings.err = err; p.run == nil {
		return
	}
	p.log(func(log logr.Logger) {
		switch {
		case err != nil && !failed:
			log.Error(err, "Cannot list targets; polling the known ones")
		case err != nil:
			log.V(1).Info("Still cannot list targets", "error", err.Error())
		case failed:
			log.Info("Listing targets works again", "targets", targets)
		default:
			log.V(1).Info("Sweeping", "targets", targets)
		}
	})
	if err != nil {
		p.run.series.errors.Inc()
	} else {
		p.run.series.lastSweep.Set(float64(began.UnixMilli()) / 1000)
	}
}
