package watchers

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
)

var errSetUnknown = errors.New("the observation was set to unknown")

// PollNow asks for a probe of target ahead of the sweep and regardless of backoff, and returns without
// waiting. If a probe is in flight, another follows it. A target that List does not return yet is kept until
// the second sweep from now. PollNow does nothing if the poller is not running.
func (p *Poller[K, T, V]) PollNow(target T) {
	p.mu.Lock()
	defer p.unlock()
	if p.run != nil {
		p.pollNow(p.adopt(target))
		p.dispatch()
	}
}

// PollKey is PollNow for the target of a key. It returns false, and does nothing, if the poller knows of none or is
// not running.
func (p *Poller[K, T, V]) PollKey(key K) bool { return p.pollKeys(key) > 0 }

// pollKeys takes the lock, and returns how many of the keys were known. Those of one group share a call.
func (p *Poller[K, T, V]) pollKeys(keys ...K) (known int) {
	p.mu.Lock()
	defer p.unlock()
	if p.run == nil {
		return 0
	}
	for _, key := range keys {
		if t := p.targets.current(key); t != nil {
			p.pollNow(t)
			known++
		}
	}
	p.dispatch()
	return known
}

// pollAll takes the lock, and is pollKeys for all targets that are not paused.
func (p *Poller[K, T, V]) pollAll() (polled int) {
	p.mu.Lock()
	defer p.unlock()
	if p.run == nil {
		return 0
	}
	for t := range p.targets.all() {
		if p.intervalOf(t) != Paused {
			p.pollNow(t)
			polled++
		}
	}
	p.dispatch()
	return polled
}

func (p *Poller[K, T, V]) pollNow(t *target[K, T, V]) {
	if t != nil && !t.pinned {
		p.enqueue(t, p.instant(p.config.Clock.Now()), true)
	}
}

// Refresh probes target and waits for the result. Use it just before an action that cannot be undone. It waits
// for its turn under Rate and [RetryAfter] for as long as ctx allows, and then for at most the timeout. It does not
// count towards Concurrency, so callers must limit their own.
//
// A running poller records and publishes the result like any other; if a probe that began later has ended
// first, its observation stands and is returned. A poller that is not running stores nothing, unless Set or Sweep
// has given it the target. If ctx ends first, the result is Unknown with the context's error and is not recorded.
func (p *Poller[K, T, V]) Refresh(ctx context.Context, target T) Observation[V] {
	t, pinned := p.toRefresh(target)
	if pinned {
		return p.Get(target)
	}
	return p.probeNow(ctx, t).result
}

// toRefresh takes the lock, and returns a target that is already dropped if its result is not to be recorded.
func (p *Poller[K, T, V]) toRefresh(value T) (t *target[K, T, V], pinned bool) {
	p.mu.Lock()
	defer p.unlock()
	if known, _ := p.targets.find(p.identify(value), value); known != nil || p.run != nil {
		if t = p.adopt(value); t != nil {
			return t, t.pinned
		}
	}
	return &target[K, T, V]{value: value, dropped: true}, false
}

// Set records an observation that came from elsewhere, such as an event stream or a test, and publishes it if it
// is a change. It takes the place of any probe in flight, but does not put off the next. Set Unknown when you can
// no longer tell.
//
// Set also works before Start. A target that List does not return is kept until the second sweep from now, so do
// not call Set on a standby, which has no sweeps.
func (p *Poller[K, T, V]) Set(target T, state State, value V) {
	answer := Observation[V]{State: state, Value: value}
	if state == Unknown {
		answer.Err = errSetUnknown
	}
	p.mu.Lock()
	defer p.unlock()
	t, now := p.adopt(target), p.config.Clock.Now()
	if t == nil || t.pinned {
		return
	}
	if t.polled == never {
		t.polled = p.instant(now)
	}
	p.numbered++
	p.record(t, answer, p.numbered, now, true)
	p.schedule(t, p.instant(now))
	p.dispatch()
}

// Pin is for tests, which usually call it through bustest.InjectObservation. It makes the State, Value and Err of
// seen the observation of every target with this one's key, and publishes nothing. Until the poller stops, only Pin
// changes that observation: the target is never probed or dropped, and Refresh returns what was pinned.
func (p *Poller[K, T, V]) Pin(target T, seen Observation[V]) {
	if seen.State == Unknown && seen.Err == nil {
		seen.Err = errSetUnknown
	}
	p.mu.Lock()
	defer p.unlock()
	id := p.identify(target)
	t := p.targets.current(id.key)
	if t == nil {
		t = p.add(id, "")
		t.value = ownCopy(target)
	}
	t.pinned = true
	p.unschedule(t)
	p.numbered++
	p.store(t, t.observation().after(seen, p.config.Clock.Now()), p.numbered)
}

// Sweep lists the targets, probes all that are not paused, and returns when every result is recorded and
// published. Its probes ignore backoff, take their turns like those of Refresh, and have Concurrency slots of their
// own. It also works before Start, so a test need not run the poller at all.
//
// Sweep fails if List does, or if ctx ends first. A failed probe is only an Unknown observation.
func (p *Poller[K, T, V]) Sweep(ctx context.Context) error {
	p.awaitResume(ctx)
	listErr := p.relist(ctx)

	var calls errgroup.Group
	calls.SetLimit(p.currentTuning().Concurrency)
	for _, targets := range p.allCalls() {
		calls.Go(func() error { return p.probeNow(ctx, targets...).cancelled })
	}
	if err := errors.Join(listErr, calls.Wait()); err != nil {
		return fmt.Errorf("sweeping watcher %q: %w", p.config.Name, err)
	}
	return nil
}

// allCalls takes the lock, and divides the targets that may be probed between calls.
func (p *Poller[K, T, V]) allCalls() (calls [][]*target[K, T, V]) {
	p.mu.Lock()
	defer p.unlock()
	groups := map[*group[K, T, V]][]*target[K, T, V]{}
	for t := range p.targets.all() {
		switch {
		case t.pinned || p.intervalOf(t) == Paused:
		case t.group == nil:
			calls = append(calls, []*target[K, T, V]{t})
		default:
			groups[t.group] = append(groups[t.group], t)
		}
	}
	for _, rest := range groups {
		for len(rest) > 0 {
			var first []*target[K, T, V]
			first, rest = p.distinct(rest)
			calls = append(calls, first)
		}
	}
	return calls
}

// probeNow takes the lock, waits for a turn and makes a call outside the pools. It returns that call, settled.
func (p *Poller[K, T, V]) probeNow(ctx context.Context, targets ...*target[K, T, V]) *call[K, T, V] {
	requested := p.instant(p.config.Clock.Now())
	p.awaitTurn(ctx)
	p.mu.Lock()
	now, c := p.config.Clock.Now(), new(call[K, T, V])
	d := p.newDeadline(ctx, now, requested)
	c.begin(p, d, now, targets...)
	p.spawn(c.work) // If there was no turn, ctx has ended, and the call asks nothing.
	p.unlock()
	d.enforce()
	return c
}
