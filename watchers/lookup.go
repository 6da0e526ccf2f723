package watchers

import "iter"

// Get returns the latest observation of target without waiting for a probe. That is the zero Observation if there
// is none, as on a standby. An object with only a namespace and a name stands for the one that the poller knows.
//
// If [Config.DependsOn] returns something else for target than it did for the poller's copy, there is no observation
// of it. Get then asks for a probe, unless target is the older copy or is paused.
func (p *Poller[K, T, V]) Get(target T) Observation[V] {
	seen, edited := p.read(target)
	if edited {
		target = ownCopy(target)
		p.mu.Lock()
		defer p.unlock()
		p.adopt(target)
		p.dispatch()
	}
	return seen
}

func (p *Poller[K, T, V]) read(target T) (seen Observation[V], edited bool) {
	id := p.identify(target)
	p.mu.RLock()
	defer p.mu.RUnlock()
	t, nameOnly := p.targets.find(id, target)
	switch {
	case t == nil:
		return seen, false
	case !nameOnly && p.config.dependencyOf(target) != t.dependsOn():
		// If versions do not tell which copy is newer, only one caller is believed until the next listing. Two with
		// different copies would otherwise keep waking each other.
		order := compareVersions(target, t.value)
		return seen, order > 0 || order == 0 && !t.told
	}
	return t.observation(), false
}

// Lookup returns the target of a key and its latest observation. The target is the poller's own, which may be as
// old as the last sweep and must not be modified. If you have the object, Get is safer: it notices an edit.
func (p *Poller[K, T, V]) Lookup(key K) (target T, seen Observation[V], known bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if t := p.targets.current(key); t != nil {
		return t.value, t.observation(), true
	}
	return target, seen, false
}

// Dependents returns the targets for which [Config.DependsOn] returned dependency, unless that is "". It finds
// the objects that an outside event is about. They must not be modified.
func (p *Poller[K, T, V]) Dependents(dependency string) []T {
	p.mu.RLock()
	defer p.mu.RUnlock()
	var values []T
	if d := p.targets.byDependency[dependency]; d != nil {
		for _, t := range d.targets {
			values = append(values, t.value)
		}
	}
	return values
}

// All yields each target, which must not be modified, with its latest observation. The loop's body may call the
// poller. Targets that are added meanwhile are left out.
func (p *Poller[K, T, V]) All() iter.Seq2[T, Observation[V]] {
	return func(yield func(T, Observation[V]) bool) {
		for _, t := range p.snapshot() {
			p.mu.RLock()
			value, seen, dropped := t.value, t.observation(), t.dropped
			p.mu.RUnlock()
			if !dropped && !yield(value, seen) {
				return
			}
		}
	}
}

// snapshot takes the lock, and returns a slice that is only ever appended to. Some of its targets may be dropped.
func (p *Poller[K, T, V]) snapshot() []*target[K, T, V] {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.targets.inOrder
}
