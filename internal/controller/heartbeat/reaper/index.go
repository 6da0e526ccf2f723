package reaper

import (
	"cmp"
	"slices"
	"sync"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/watchers"
)

// index keeps the few fields that we need of a policy's objects and Leases, however large they are. It turns
// each change that the watches show into a report to the policy's fleet, and keeps its slots up to date.
type index struct {
	plan  *plan
	kind  unique.Handle[schema.GroupKind]
	fleet *watchers.Fleet[Ref]
	// changed asks for the policy's status to be written, and scanNow for a scan of the fleet ahead of its interval.
	changed, scanNow func()

	mu sync.Mutex
	// objects leaves out those that are being deleted.
	objects map[types.NamespacedName]*record
	// leases has each Lease that exists or that an object expects.
	leases map[types.NamespacedName]*lease
	// slots enforces maxConcurrent. An object has a slot from just before we delete it until the watch shows
	// that it has gone, however long its finalizers take.
	slots map[types.NamespacedName]types.UID
}

// record is an object's part of a watchers.Heartbeat, without the signals.
type record struct {
	uid            types.UID
	version        string
	firstTimeout   time.Duration
	err            error
	marked, exempt bool
}

type lease struct {
	// signals and err are both nil if the Lease does not exist.
	signals []watchers.Signal
	err     error
	// users has the namespaces of the objects whose heartbeat it carries. They all have its name.
	users []string
}

var noLease = []watchers.Signal{{Missing: true}}

func newIndex(p *plan, fleet *watchers.Fleet[Ref], changed, scanNow func()) *index {
	return &index{
		plan: p, kind: unique.Make(p.groupKind), fleet: fleet, changed: changed, scanNow: scanNow,
		objects: map[types.NamespacedName]*record{},
		leases:  map[types.NamespacedName]*lease{},
		slots:   map[types.NamespacedName]types.UID{},
	}
}

func (x *index) byLease() bool { return x.plan.policy.Spec.Heartbeat.Lease != nil }

func (x *index) leaseOf(key types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(x.plan.policy.Spec.Heartbeat.Lease.Namespace, key.Namespace), Name: key.Name}
}

// Put, Remove, Synced and Broken make the index the kinds.Sink of the policy's objects.
func (x *index) Put(obj *unstructured.Unstructured) {
	key := kinds.KeyOf(obj)
	h := x.plan.timing.Describe(obj)
	_, h.Marked = heartbeat.ReadMark(obj)
	if !x.byLease() {
		signals, err := x.plan.source.Read(obj)
		h.Signals, h.Err = signals, cmp.Or(h.Err, err)
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	deleting := obj.GetDeletionTimestamp() != nil
	x.observeSlot(key, h.UID, deleting && h.Marked)
	if deleting {
		x.drop(key)
		return
	}
	_, known := x.objects[key]
	x.objects[key] = &record{uid: h.UID, version: obj.GetResourceVersion(), firstTimeout: h.FirstTimeout, err: h.Err, marked: h.Marked, exempt: h.Exempt}
	if !x.byLease() {
		x.report(key, h.Signals, nil)
		return
	}
	x.editLease(x.leaseOf(key), func(l *lease) {
		if !known {
			l.users = append(l.users, key.Namespace)
		}
	})
}

func (x *index) Remove(key types.NamespacedName) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.drop(key)
	x.freeSlot(key)
}

func (x *index) Synced() { x.scanNow() }

func (x *index) Broken(err error) { x.fleet.Distrust(err) }

// upToDate reports whether the fleet already knows all that a live read of obj and its Lease, which may be nil,
// has shown. We never report a live read to the fleet. It races with the watch, and if it overwrote a newer
// event the watch would not correct it.
func (x *index) upToDate(obj, live *unstructured.Unstructured) bool {
	key := kinds.KeyOf(obj)
	x.mu.Lock()
	defer x.mu.Unlock()
	if known := x.objects[key]; known == nil || known.version != obj.GetResourceVersion() {
		return false
	}
	if live == nil {
		return true
	}
	signals, err := x.plan.source.Read(live)
	return err == nil && slices.Equal(signals, x.leases[x.leaseOf(key)].signals)
}

func (x *index) report(key types.NamespacedName, signals []watchers.Signal, err error) {
	o, timing := x.objects[key], x.plan.timing
	x.fleet.Report(Ref{Kind: x.kind, NamespacedName: key}, watchers.Heartbeat{
		UID: o.uid, Signals: signals, Marked: o.marked, Exempt: o.exempt, Err: cmp.Or(o.err, err),
		StaleAfter: timing.StaleAfter, FirstTimeout: o.firstTimeout, Grace: timing.Grace,
	})
}

func (x *index) drop(key types.NamespacedName) {
	delete(x.objects, key)
	x.fleet.Remove(Ref{Kind: x.kind, NamespacedName: key})
	if x.byLease() {
		x.editLease(x.leaseOf(key), func(l *lease) {
			l.users = slices.DeleteFunc(l.users, func(namespace string) bool { return namespace == key.Namespace })
		})
	}
}

// editLease changes what is known of a Lease, and reports the objects whose heartbeat it carries.
func (x *index) editLease(key types.NamespacedName, edit func(*lease)) {
	l := x.leases[key]
	if l == nil {
		l = &lease{}
		x.leases[key] = l
	}
	edit(l)
	signals := l.signals
	if signals == nil && l.err == nil {
		if signals = noLease; len(l.users) == 0 {
			delete(x.leases, key)
		}
	}
	for _, namespace := range l.users {
		x.report(types.NamespacedName{Namespace: namespace, Name: key.Name}, signals, l.err)
	}
}

// leaseSink is the kinds.Sink of the policy's Leases.
type leaseSink struct{ *index }

func (s leaseSink) Put(obj *unstructured.Unstructured) {
	signals, err := s.plan.source.Read(obj)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.editLease(kinds.KeyOf(obj), func(l *lease) { l.signals, l.err = signals, err })
}

func (s leaseSink) Remove(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.editLease(key, func(l *lease) { l.signals, l.err = nil, nil })
}
