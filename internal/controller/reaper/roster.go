package reaper

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kinds"
	"github.com/holdfast-operator/holdfast/watchers"
)

// roster turns a policy's objects and Leases into reports to its fleet, and counts its deletions in
// flight. It keeps a few words of each object, however large that is.
type roster struct {
	spec *plan
	to   *watchers.Fleet[Ref]
	// changed asks for the policy's status to be written.
	changed func()
	// synced asks for a scan.
	synced func()

	mu      sync.Mutex
	objects map[types.NamespacedName]record
	leases  map[types.NamespacedName]reading
	// users has the namespaces of the objects that go by each Lease.
	users map[types.NamespacedName][]string
	// deleting has the objects that we are about to delete, or that are marked and being deleted.
	// The second half needs no memory of ours, so a restart does not lose count.
	deleting map[types.NamespacedName]types.UID
}

type record struct {
	watchers.Heartbeat
	version string
}

type reading struct {
	signals []watchers.Signal
	err     error
}

var noLease = reading{signals: []watchers.Signal{{Missing: true}}}

func newRoster(p *plan, fleet *watchers.Fleet[Ref], changed, synced func()) *roster {
	return &roster{
		spec: p, to: fleet, changed: changed, synced: synced,
		objects:  map[types.NamespacedName]record{},
		leases:   map[types.NamespacedName]reading{},
		users:    map[types.NamespacedName][]string{},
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
	if !known && r.byLease() {
		r.users[r.leaseOf(key)] = append(r.users[r.leaseOf(key)], key.Namespace)
	}
	r.objects[key] = record{h, obj.GetResourceVersion()}
	r.report(key)
}

// upToDate reports whether the fleet has been told all that a live read shows. lease may be nil.
// A live read is never reported itself: it could overtake the watch, which would not correct it.
func (r *roster) upToDate(obj, lease *unstructured.Unstructured) bool {
	key := kinds.KeyOf(obj)
	r.mu.Lock()
	defer r.mu.Unlock()
	if lease != nil {
		signals, err := r.spec.source.Read(lease)
		if err != nil || !slices.Equal(signals, r.leases[r.leaseOf(key)].signals) {
			return false
		}
	}
	return r.objects[key].version == obj.GetResourceVersion()
}

func (r *roster) report(key types.NamespacedName) {
	h := r.objects[key].Heartbeat
	if r.byLease() {
		lease, found := r.leases[r.leaseOf(key)]
		if !found {
			lease = noLease
		}
		h.Signals, h.Err = lease.signals, cmp.Or(h.Err, lease.err)
	}
	r.to.Report(Ref{Kind: r.spec.groupKind, NamespacedName: key}, h)
}

func (r *roster) drop(key types.NamespacedName) {
	delete(r.objects, key)
	r.to.Remove(Ref{Kind: r.spec.groupKind, NamespacedName: key})
	if !r.byLease() {
		return
	}
	lease := r.leaseOf(key)
	if r.users[lease] = slices.DeleteFunc(r.users[lease], func(ns string) bool { return ns == key.Namespace }); len(r.users[lease]) == 0 {
		delete(r.users, lease)
	}
}

func (r *roster) reportUsers(lease types.NamespacedName) {
	for _, namespace := range r.users[lease] {
		r.report(types.NamespacedName{Namespace: namespace, Name: lease.Name})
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
	if r.objects[key].UID != uid || !r.hasRoomLocked(key) {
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

func (s leaseSink) Put(lease *unstructured.Unstructured) {
	signals, err := s.spec.source.Read(lease)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leases[kinds.KeyOf(lease)] = reading{signals, err}
	s.reportUsers(kinds.KeyOf(lease))
}

func (s leaseSink) Remove(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.leases, key)
	s.reportUsers(key)
}
