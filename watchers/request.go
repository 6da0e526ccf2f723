package watchers

import (
	"cmp"
	"context"
	"errors"
)

var errSetUnknown = errors.New("the observation was set to unknown")

// PollNow asks for a probe of target ahead of the sweep and regardless of backoff, and returns without
// waiting. If a probe is in flight, another follows it. A target that List does not return yet is kept until
// the second sweep from now, unless it is only an object's name and List has returned whole objects. PollNow does
// nothing if the poller is not running.
func (p *Poller[K, T, V]) PollNow(target T) {
	target = ownCopy(target)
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
	target = ownCopy(target)
	id, requested := p.identify(target), p.instant(p.config.Clock.Now())
	if !p.isPinned(id) {
		p.awaitTurn(ctx)
	}
	c := p.beginRefresh(ctx, id, target, requested)
	if c == nil {
		return p.Get(target)
	}
	go c.work() // If there was no turn, ctx has ended, and the call asks nothing.
	c.deadline.enforce()
	return c.result
}

// isPinned takes the lock.
func (p *Poller[K, T, V]) isPinned(id identity[K]) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	t := p.targets.exactly(id)
	return t != nil && t.pinned
}

// beginRefresh takes the lock, and returns a call outside the pools, or nil if the target is pinned.
func (p *Poller[K, T, V]) beginRefresh(ctx context.Context, id identity[K], value T, requested instant) *call[K, T, V] {
	p.mu.Lock()
	defer p.unlock()
	t, nameOnly := p.targets.find(id, value)
	switch {
	case nameOnly && t.pinned:
		return nil
	case nameOnly:
		value = t.value
	case t != nil || p.run != nil:
		t = p.adopt(value)
		p.dispatch()
	}
	if t == nil {
		t = &target[K, T, V]{dropped: true} // Its result is not recorded.
	}
	now, c := p.config.Clock.Now(), new(call[K, T, V])
	c.begin(p, p.newDeadline(ctx, now, requested), now, t)
	c.values[0] = value
	c.noteEarlier()
	return c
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
	target = ownCopy(target)
	p.mu.Lock()
	defer p.unlock()
	t, now := p.adopt(target), p.config.Clock.Now()
	if t == nil {
		return
	}
	p.numbered++
	p.record(t, answer, p.numbered, now, true)
	p.schedule(t, p.instant(now))
	p.dispatch()
}

// Pin is for tests, which usually call it through bustest.InjectObservation. It makes seen the observation of every
// target with this one's key, and publishes nothing. Fields that seen leaves zero are filled in as after a probe.
// Until the poller stops, the target is never probed or dropped. Refresh returns its observation, which only Pin and
// Set change.
func (p *Poller[K, T, V]) Pin(target T, seen Observation[V]) {
	if seen.State == Unknown && seen.Err == nil {
		seen.Err = errSetUnknown
	}
	target = ownCopy(target)
	p.mu.Lock()
	defer p.unlock()
	key, before := p.config.Topic.Key(target), Observation[V]{}
	if t := p.targets.current(key); t != nil {
		if before = t.observation(); hasOnlyAName(target) {
			target = t.value
		}
	}
	if seen.Last != Unknown {
		before.Last, before.Value = seen.Last, seen.Value
	}
	after := before.after(seen, p.config.Clock.Now())
	after.Since, after.At = cmp.Or(seen.Since, after.Since), cmp.Or(seen.At, after.At)

	dependsOn := p.config.dependencyOf(target)
	for p.targets.byKey[key] != nil {
		p.remove(key, p.targets.byKey[key])
	}
	t := p.add(p.identify(target), dependsOn)
	t.value, t.published, t.pinned = target, after.Value, true
	p.numbered++
	p.store(t, after, p.numbered)
	p.dispatch()
}
