package mirror

import (
	"cmp"
	"crypto/sha256"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

// ledger knows which of a mirror's objects have changed since they were copied. It holds digests and
// versions, never state.
type ledger struct {
	clock    clock.PassiveClock
	enqueue  func(object)
	announce func()

	mu sync.Mutex
	// changes numbers them across all entries, so that a copy of a deleted object never passes for its successor's.
	changes uint64
	entries map[object]*entry
	// users has the objects that refer to each object, and the version of it that each last read.
	users map[reference]map[object]string
}

// reference is an object that a source refers to.
type reference struct {
	referencedKind
	types.NamespacedName
}

// referencedKind is followed once for each source, in that source's namespaces.
type referencedKind struct {
	source           int
	apiVersion, kind string
}

type entry struct {
	digest [sha256.Size]byte
	// changes is the number of the latest change, and copied that of the latest one that a copy covers.
	changes, copied uint64
	// pendingSince is the first change not yet copied, and changedAt the latest.
	pendingSince, changedAt time.Time
	references              []reference

	outcome
}

// outcome is the result of an object's last copy.
type outcome struct {
	checksum string
	versions snapshot.Versions
	// leftOver is set if the copy has left something in the store to prune or retain.
	leftOver bool
	// skipped is set if the object is not to be copied, and failure says why it could not be.
	skipped bool
	failure *requeue.Problem
}

func (e *entry) pending() bool { return e.changes != e.copied }

func newLedger(clock clock.PassiveClock, enqueue func(object), announce func()) *ledger {
	return &ledger{clock: clock, enqueue: enqueue, announce: announce, entries: map[object]*entry{}, users: map[reference]map[object]string{}}
}

// put takes the digest of all that matters in a source object.
func (l *ledger) put(o object, digest [sha256.Size]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[o]
	if e == nil {
		e = &entry{}
		l.entries[o] = e
	} else if e.digest == digest {
		return
	}
	e.digest = digest
	l.touch(o, e)
}

func (l *ledger) touch(o object, e *entry) {
	if e.changedAt = l.clock.Now(); !e.pending() {
		e.pendingSince = e.changedAt
		l.announce()
	}
	l.changes++
	e.changes = l.changes
	l.enqueue(o)
}

func (l *ledger) remove(o object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[o]; e != nil {
		l.link(o, e, nil)
		delete(l.entries, o)
		l.announce()
	}
}

// referenceChanged takes a referenced object's version, which is empty once it is deleted.
func (l *ledger) referenceChanged(ref reference, version string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for o, read := range l.users[ref] {
		if read != version {
			l.touch(o, l.entries[o])
		}
	}
}

// refers is called before the references are read, so that no change to one falls in between.
func (l *ledger) refers(o object, refs []reference) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[o]; e != nil {
		l.link(o, e, refs)
	}
}

func (l *ledger) link(o object, e *entry, refs []reference) {
	for _, ref := range e.references {
		if delete(l.users[ref], o); len(l.users[ref]) == 0 {
			delete(l.users, ref)
		}
	}
	for _, ref := range refs {
		if l.users[ref] == nil {
			l.users[ref] = map[object]string{}
		}
		l.users[ref][o] = "unread"
	}
	e.references = refs
}

func (l *ledger) read(o object, ref reference, version string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, linked := l.users[ref][o]; linked {
		l.users[ref][o] = version
	}
}

// get returns a copy of an entry.
func (l *ledger) get(o object) (entry, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[o]; e != nil {
		return *e, true
	}
	return entry{}, false
}

// doubt has the next copy compare with the destination, which may hold more than was recorded.
func (l *ledger) doubt(o object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[o]; e != nil {
		e.checksum = ""
	}
}

// finish records a copy that began when the entry was as in began, whose digest is that of the object as
// it was then read. A failure leaves the object pending.
func (l *ledger) finish(o object, began entry, startedAt time.Time, result outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[o]
	if e == nil {
		return
	}
	defer l.announce()
	if e.outcome = result; result.failure != nil {
		return
	}
	e.copied, e.pendingSince = began.changes, startedAt
	if !e.pending() && e.digest != began.digest {
		// The copy is ahead of the watch. Should that break, a return to the earlier state must count as a change.
		e.digest = began.digest
		l.touch(o, e)
	}
	if e.pending() {
		e.checksum = "" // The change may have been damage at the destination.
	}
}

// damaged has the objects that use any of the named things at the destination checked there again.
func (l *ledger) damaged(names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := sets.New(names...)
	for o, e := range l.entries {
		for name := range e.versions {
			if changed.Has(name) {
				e.checksum, e.versions = "", nil
				l.touch(o, e)
				break
			}
		}
	}
}

// resume enqueues everything that waits.
func (l *ledger) resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for o, e := range l.entries {
		if e.pending() {
			l.enqueue(o)
		}
	}
}

// written is what the destination should hold. Where two objects disagree on a Secret that they share,
// it has neither's version, so that both are checked.
func (l *ledger) written() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := map[string]string{}
	for _, e := range l.entries {
		for name, version := range e.versions {
			if other, found := all[name]; found && other != version {
				version = "disputed"
			}
			all[name] = version
		}
	}
	return all
}

func (l *ledger) storesSecrets() bool {
	for name := range l.written() {
		if snapshot.IsSecretName(name) {
			return true
		}
	}
	return false
}

// tally is a ledger in sum.
type tally struct {
	objects, synced, skipped, backlog, failed int
	// waiting counts changes that are too fresh to be backlog, and unchecked the objects among them never yet copied or checked.
	waiting, unchecked int
	// neverCopied is unchecked, and those in the backlog besides.
	neverCopied  int
	backlogSince time.Time
	// firstFailed is the same object for as long as it fails.
	firstFailed object
	failure     *requeue.Problem
}

// tally counts a change as backlog once it has failed, or has waited since before overdue.
func (l *ledger) tally(overdue time.Time) tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := tally{objects: len(l.entries)}
	for o, e := range l.entries {
		if e.copied == 0 {
			t.neverCopied++
		}
		if e.failure != nil {
			if t.failed++; t.failure == nil || cmp.Or(o.source-t.firstFailed.source, strings.Compare(o.String(), t.firstFailed.String())) < 0 {
				t.firstFailed, t.failure = o, e.failure
			}
		}
		if e.pending() && (e.failure != nil || e.pendingSince.Before(overdue)) {
			if t.backlog++; t.backlog == 1 || e.pendingSince.Before(t.backlogSince) {
				t.backlogSince = e.pendingSince
			}
			continue
		}
		if e.pending() {
			t.waiting++
		}
		switch {
		case e.copied == 0:
			t.unchecked++
		case e.skipped:
			t.skipped++
		default:
			t.synced++
		}
	}
	return t
}
