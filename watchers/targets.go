package watchers

import (
	"iter"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// targets indexes a poller's records.
type targets[K comparable, T, V any] struct {
	byKey        map[K]*target[K, T, V] // the first of a chain of siblings
	byDependency map[string]*dependency[K, T, V]
	groups       map[string]*group[K, T, V]
	// inOrder keeps each target at the same point of every sweep, so the gaps between its probes are even. It also
	// has those that were dropped since the last listing.
	inOrder []*target[K, T, V]
	live    int

	phase, groupPhase uint8 // those that were given out last
}

func newTargets[K comparable, T, V any]() targets[K, T, V] {
	return targets[K, T, V]{byKey: map[K]*target[K, T, V]{}, byDependency: map[string]*dependency[K, T, V]{}, groups: map[string]*group[K, T, V]{}}
}

func (s *targets[K, T, V]) all() iter.Seq[*target[K, T, V]] {
	return func(yield func(*target[K, T, V]) bool) {
		for _, t := range s.inOrder {
			if !t.dropped && !yield(t) {
				return
			}
		}
	}
}

// current returns the target that a key alone stands for, or nil. Of an object and its successor, that is the
// later version, or else the one that List has returned.
func (s *targets[K, T, V]) current(key K) *target[K, T, V] {
	best := s.byKey[key]
	for t := best; t != nil; t = t.sibling {
		if t.pinned {
			return t
		}
		if t != best {
			if order := compareVersions(t.value, best.value); order > 0 || order == 0 && t.listed && !best.listed {
				best = t
			}
		}
	}
	return best
}

// exactly returns the target of that identity, or nil. A pinned target stands for all of its key.
func (s *targets[K, T, V]) exactly(id identity[K]) (found *target[K, T, V]) {
	for t := s.byKey[id.key]; t != nil; t = t.sibling {
		if t.pinned {
			return t
		}
		if t.uid == id.uid && t.job.namespace().name == id.namespace {
			found = t
		}
	}
	return found
}

// find returns the target that a caller means by value, or nil. If nameOnly is set, value stands for that target
// and must not take its place.
func (s *targets[K, T, V]) find(id identity[K], value T) (t *target[K, T, V], nameOnly bool) {
	if id.uid == "" {
		t = s.current(id.key)
		_, isObject := any(value).(client.Object)
		if t != nil && t.job.namespace().name == id.namespace && (hasOnlyAName(value) || !isObject && t.uid != "") {
			return t, true
		}
	}
	t = s.exactly(id)
	return t, t != nil && t.pinned
}

// adopt returns the target of a value that a caller has given, which it adds or updates. It returns nil for a mere
// name that it does not know, and for an outdated copy that depends on something else than the target now does.
func (p *Poller[K, T, V]) adopt(value T) *target[K, T, V] {
	id := p.identify(value)
	t, nameOnly := p.targets.find(id, value)
	switch {
	case nameOnly:
	case t == nil && p.listings.wholeObjects && hasOnlyAName(value):
		return nil
	case t == nil || compareVersions(value, t.value) >= 0:
		t = p.update(t, id, value)
		t.told = true
	case p.config.dependencyOf(value) != t.dependsOn():
		return nil
	}
	if !t.listed {
		// The caller may know of the target before List does, so the next listing must not drop it.
		t.keepUntil = p.listings.count + 1
	}
	return t
}

// adoptListed is adopt for a value that List has returned.
func (p *Poller[K, T, V]) adoptListed(value T) {
	id := p.identify(value)
	t := p.targets.exactly(id)
	// List may lag behind a caller. It loses only once, since versions start again when etcd is restored.
	if t == nil || !t.pinned && (!t.told || compareVersions(value, t.value) >= 0) {
		t = p.update(t, id, value)
	}
	p.listings.wholeObjects = p.listings.wholeObjects || !hasOnlyAName(value)
	if !t.listed && id.uid != "" {
		if stub := p.targets.exactly(identity[K]{key: id.key, namespace: id.namespace}); stub != nil && !stub.listed {
			stub.keepUntil = 0 // A caller named this object before we knew it.
		}
	}
	if !t.listed || t.keepUntil != p.listings.count {
		p.listings.found++
	}
	t.listed, t.told, t.resting, t.keepUntil = true, false, false, p.listings.count
}

// keepListed is adoptListed for a target in the timetable whose value, group and interval are known to be unchanged.
func (p *Poller[K, T, V]) keepListed(t *target[K, T, V]) {
	if t.keepUntil != p.listings.count {
		p.listings.found++
	}
	t.keepUntil, t.resting = p.listings.count, true
}

// update gives t, which may be nil, a new value. It returns another target if t's observation no longer applies.
func (p *Poller[K, T, V]) update(t *target[K, T, V], id identity[K], value T) *target[K, T, V] {
	// These come first, so that a panic in either leaves the indexes whole.
	dependsOn := p.config.dependencyOf(value)
	groupName, grouped := p.config.groupOf(value)

	old := t
	if t == nil || t.dependsOn() != dependsOn {
		t = p.add(id, dependsOn)
	}
	t.value = value
	if g := t.group; grouped != (g != nil) || grouped && g.name != groupName {
		waiting, was := t.waiting, *t.scheduledAs()
		if p.leaveGroup(t); grouped {
			p.joinGroup(t, groupName)
		}
		if waiting {
			p.enqueue(t, was.requested, was.urgent)
		}
	}
	if old != nil && old != t {
		t.listed, t.keepUntil = old.listed, old.keepUntil
		p.remove(id.key, old)
		p.publish(t, "what its probe depends on has changed")
		if p.run != nil && p.intervalOf(t) != Paused {
			p.enqueue(t, p.instant(p.config.Clock.Now()), true)
		}
	}
	return t
}

func (p *Poller[K, T, V]) add(id identity[K], dependsOn string) *target[K, T, V] {
	s := &p.targets
	s.phase = nextPhase(s.phase)
	t := &target[K, T, V]{
		uid: id.uid, sibling: s.byKey[id.key],
		job: p.pools.join(id.namespace), polled: never, phase: s.phase,
	}
	s.byKey[id.key], s.inOrder = t, append(s.inOrder, t)
	if dependsOn != "" {
		if t.dependency = s.byDependency[dependsOn]; t.dependency == nil {
			t.dependency = &dependency[K, T, V]{name: dependsOn}
			s.byDependency[dependsOn] = t.dependency
		}
		t.dependency.targets = append(t.dependency.targets, t)
	}
	s.live++
	p.count(Unknown, 1)
	return t
}

// remove drops t and takes it out of the indexes.
func (p *Poller[K, T, V]) remove(key K, t *target[K, T, V]) {
	s := &p.targets
	first := s.byKey[key]
	link := &first
	for *link != t {
		link = &(*link).sibling
	}
	*link = t.sibling
	if s.byKey[key] = first; first == nil {
		delete(s.byKey, key)
	}
	if d := t.dependency; d != nil {
		if d.targets = slices.DeleteFunc(d.targets, func(other *target[K, T, V]) bool { return other == t }); len(d.targets) == 0 {
			delete(s.byDependency, d.name)
		}
	}
	s.live--
	p.drop(t)
}

// drop ends all work on t.
func (p *Poller[K, T, V]) drop(t *target[K, T, V]) {
	t.dropped = true
	p.leaveGroup(t)
	p.pools.leave(&t.job)
	p.count(t.state(), -1)
}

func (p *Poller[K, T, V]) joinGroup(t *target[K, T, V], name string) {
	g := p.targets.groups[name]
	if g == nil {
		p.targets.groupPhase = nextPhase(p.targets.groupPhase)
		// A group's calls count towards the namespace of its first target.
		g = &group[K, T, V]{name: name, job: p.pools.join(t.job.namespace().name), phase: p.targets.groupPhase}
		p.targets.groups[name] = g
	}
	g.members++
	t.group = g
}

// leaveGroup also ends t's wait for a probe, in a group or not.
func (p *Poller[K, T, V]) leaveGroup(t *target[K, T, V]) {
	p.unschedule(t)
	if g := t.group; g != nil {
		if g.members--; g.members == 0 {
			delete(p.targets.groups, g.name)
			p.pools.leave(&g.job)
		}
		t.group = nil
	}
}
