package watchers

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// target is a poller's record of one target. There may be hundreds of thousands, so it is packed.
type target[K comparable, T, V any] struct {
	value      T
	uid        types.UID
	dependency *dependency[K, T, V] // nil for ""
	sibling    *target[K, T, V]     // the next of the same key

	// The observation, and what subscribers were last told of it.
	latest, published V
	since             time.Time
	at                time.Duration // after since
	failure           *failure      // set exactly if the latest probe failed
	recorded          uint64        // number of the call or Set behind it, or zero

	job    job // unused but for its namespace, if the target is in a group
	group  *group[K, T, V]
	moment *moment[K, T, V] // its place in the timetable, or nil
	polled instant          // when its latest recorded probe began

	index     int32  // its place in the targets of moment, or else in those of group that wait
	keepUntil uint32 // number of the last listing that may not drop it

	last  State
	phase uint8 // its step of the interval, under Spread

	listed  bool // List has returned it at least once
	told    bool // a caller has given us value since List last did
	waiting bool // it is due, and its job has yet to start
	probing bool // a scheduled probe is in flight
	resting bool // the coming sweep may leave it in the timetable without asking for its interval
	pinned  bool
	dropped bool
}

func (t *target[K, T, V]) state() State {
	if t.failure != nil {
		return Unknown
	}
	return t.last
}

func (t *target[K, T, V]) observation() Observation[V] {
	if t.recorded == 0 {
		return Observation[V]{}
	}
	o := Observation[V]{State: t.state(), Last: t.last, Value: t.latest, Since: t.since, At: t.since.Add(t.at)}
	if t.failure != nil {
		o.Err = t.failure.err
	}
	return o
}

// scheduledAs returns the job that probes t.
func (t *target[K, T, V]) scheduledAs() *job {
	if t.group != nil {
		return &t.group.job
	}
	return &t.job
}

// dependency is a result of DependsOn, and the targets that gave it.
type dependency[K comparable, T, V any] struct {
	name    string
	targets []*target[K, T, V]
}

func (t *target[K, T, V]) dependsOn() string {
	if t.dependency == nil {
		return ""
	}
	return t.dependency.name
}

// group is the targets that one call of ProbeGroup can examine. It has one scheduled call at a time.
type group[K comparable, T, V any] struct {
	name    string
	job     job
	phase   uint8
	members int
	waiting unordered[K, T, V]
}

func (g *group[K, T, V]) scheduledAs() *job { return &g.job }

// unordered is a set of targets, each of which knows its index in it.
type unordered[K comparable, T, V any] []*target[K, T, V]

func (u *unordered[K, T, V]) add(t *target[K, T, V]) {
	t.index, *u = int32(len(*u)), append(*u, t)
}

func (u *unordered[K, T, V]) remove(t *target[K, T, V]) {
	s, end := *u, len(*u)-1
	s[t.index], s[end].index = s[end], t.index
	s[end], *u = nil, s[:end]
}
