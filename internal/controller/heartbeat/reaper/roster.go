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

// roster turns a policy's objects and Leases into reports to its fleet, and counts its deletions in
// flight. It keeps a few words of each object, however large that is.
type roster struct {
	spec       *plan
	kindHandle unique.Handle[schema.GroupKind]
	to         *watchers.Fleet[Ref]
	// changed asks for the policy's status to be written.
	changed func()
	// synced asks for a scan.
	synced func()

	mu      sync.Mutex
	objects map[types.NamespacedName]*record
	// leases has each Lease that exists or that an object goes by.
	leases map[types.NamespacedName]*lease
	// deleting has the objects that we are about to delete, or that are marked and being deleted.
	// The second half needs no memory of ours, so a restart does not lose count.
	deleting map[types.NamespacedName]types.UID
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
	// users has the namespaces of the objects that go by it.
	users []string
}

var noLease = []watchers.Signal{{Missing: true}}

func newRoster(p *plan, fleet *watchers.Fleet[Ref], changed, synced func()) *roster {
	return &roster{
		spec: p, kindHandle: unique.Make(p.groupKind), to: fleet, changed: changed, synced: synced,
		objects:  map[types.NamespacedName]*record{},
		leases:   map[types.NamespacedName]*lease{},
		deleting: map[types.NamespacedName]types.UID{},
	}
}

func (r *roster) byLease() bool { return r.spec.policy.Spec.Heartbeat.Lease != nil }

func (r *roster) leaseOf(key types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(r.spec.policy.Spec.Heartbeat.Lease.Namespace, key.Namespace), Name: key.Name}
}

func (r *roster) putObject(obj *unstructured.Unstructured) {
	key := kinds.KeyOf(obj)
	h := r.spec.timing.Describe(obj)
	_, h.Marked = heartbeat.ReadMark(obj)
	if !r.byLease() {
		signals, err := r.spec.source.Read(obj)
		h.Signals, h.Err = signals, cmp.Or(h.Err, err)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	_, known := r.objects[key]
	if uid, found := r.deleting[key]; found && uid != h.UID {
		r.setDeleting(key, "")
	}
	if obj.GetDeletionTimestamp() != nil {
		r.drop(key)
		if h.Marked {
			r.setDeleting(key, h.UID)
		}
		return
	}
	r.objects[key] = &record{uid: h.UID, version: obj.GetResourceVersion(), firstTimeout: h.FirstTimeout, err: h.Err, marked: h.Marked, exempt: h.Exempt}
	if !r.byLease() {
		r.report(key, h.Signals, nil)
		return
	}
	r.editLease(r.leaseOf(key), func(l *lease) {
		if !known {
			l.users = append(l.users, key.Namespace)
		}
	})
}

// upToDate reports whether the fleet has been told all that a live read shows. live, its Lease, may be nil.
// A live read is never reported itself: it could overtake the watch, which would not correct it.
func (r *roster) upToDate(obj, live *unstructured.Unstructured) bool {
	key := kinds.KeyOf(obj)
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.objects[key]; known == nil || known.version != obj.GetResourceVersion() {
		return false
	}
	if live == nil {
		return true
	}
	signals, err := r.spec.source.Read(live)
	return err == nil && slices.Equal(signals, r.leases[r.leaseOf(key)].signals)
}

func (r *roster) report(key types.NamespacedName, signals []watchers.Signal, err error) {
	o, timing := r.objects[key], r.spec.timing
	r.to.Report(Ref{Kind: r.kindHandle, NamespacedName: key}, watchers.Heartbeat{
		UID: o.uid, Signals: signals, Marked: o.marked, Exempt: o.exempt, Err: cmp.Or(o.err, err),
		StaleAfter: timing.StaleAfter, FirstTimeout: o.firstTimeout, Grace: timing.Grace,
	})
}

func (r *roster) drop(key types.NamespacedName) {
	delete(r.objects, key)
	r.to.Remove(Ref{Kind: r.kindHandle, NamespacedName: key})
	if r.byLease() {
		r.editLease(r.leaseOf(key), func(l *lease) {
			l.users = slices.DeleteFunc(l.users, func(namespace string) bool { return namespace == key.Namespace })
		})
	}
}

// editLease changes what is known of a Lease, and reports the objects that go by it.
func (r *roster) editLease(key types.NamespacedName, edit func(*lease)) {
	l := r.leases[key]
	if l == nil {
		l = &lease{}
		r.leases[key] = l
	}
	edit(l)
	signals := l.signals
	if signals == nil && l.err == nil {
		if signals = noLease; len(l.users) == 0 {
			delete(r.leases, key)
		}
	}
	for _, namespace := range l.users {
		r.report(types.NamespacedName{Namespace: namespace, Name: key.Name}, signals, l.err)
	}
}

// setDeleting ends the deletion if uid is empty.
func (r *roster) setDeleting(key types.NamespacedName, uid types.UID) {
	if r.deleting[key] == uid {
		return
	}
	if uid == "" {
		delete(r.deleting, key)
	} else {
		r.deleting[key] = uid
	}
	r.changed()
}

// claim takes one of the policy's maxConcurrent slots, which the object's removal gives back.
func (r *roster) claim(key types.NamespacedName, uid types.UID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.objects[key]; known == nil || known.uid != uid || !r.hasRoomLocked(key) {
		return false
	}
	r.deleting[key] = uid
	return true
}

// unclaim gives the slot back for an object that was not deleted after all.
func (r *roster) unclaim(key types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, alive := r.objects[key]; alive {
		r.setDeleting(key, "")
	}
}

func (r *roster) hasRoom(key types.NamespacedName) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hasRoomLocked(key)
}

func (r *roster) hasRoomLocked(key types.NamespacedName) bool {
	_, claimed := r.deleting[key]
	return claimed || len(r.deleting) < int(r.spec.policy.Spec.MaxConcurrent)
}

// inFlight returns how many deletions are, and the first of them by name.
func (r *roster) inFlight() (count int, first string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.deleting {
		if name := displayName(key); first == "" || name < first {
			first = name
		}
	}
	return len(r.deleting), first
}

func displayName(key types.NamespacedName) string {
	if key.Namespace == "" {
		return key.Name
	}
	return key.String()
}

func (r *roster) Synced() { r.synced() }

func (r *roster) Broken(err error) { r.to.Distrust(err) }

type objectSink struct{ *roster }

func (s objectSink) Put(obj *unstructured.Unstructured) { s.putObject(obj) }

func (s objectSink) Remove(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(key)
	s.setDeleting(key, "")
}

type leaseSink struct{ *roster }

func (s leaseSink) Put(obj *unstructured.Unstructured) {
	signals, err := s.spec.source.Read(obj)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.editLease(kinds.KeyOf(obj), func(l *lease) { l.signals, l.err = signals, err })
}

func (s leaseSink) Remove(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.editLease(key, func(l *lease) { l.signals, l.err = nil, nil })
}
