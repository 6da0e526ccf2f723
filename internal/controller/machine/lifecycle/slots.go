package lifecycle

import (
	"slices"
	"sync"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

const (
	// noProvider is the group of the Machines whose reconcile calls no provider.
	noProvider = ""
	// sharedFactor times machines.workers is how many slots all Providers together can fill.
	sharedFactor = 4
	// spareWorkers serve the first slot of each Provider once the shared slots are full.
	spareWorkers = 64
)

// slots limits how many Machines of each Provider are reconciled at once, so that providers that hang
// cannot occupy the workers that other Machines need. It is safe for concurrent use, and never blocks.
//
// A Machine that is refused a slot gives its worker back and waits in line. When its turn comes, the slot
// is reserved for it and it is queued again. So it needs no timer, and no later Machine overtakes it.
type slots struct {
	// workers is the setting machines.workers.
	workers int
	// wake queues a Machine. It must not block.
	wake func(reconcile.Request)

	mu      sync.Mutex
	tickets map[reconcile.Request]ticket
	// taken and waiting are by group, which is a Provider's name or noProvider.
	taken   map[string]int
	waiting map[string][]reconcile.Request
	total   int
}

// ticket is a Machine's slot, or its place in line.
type ticket struct {
	group   string
	granted bool
}

func newSlots(workers int) *slots {
	return &slots{workers: workers, tickets: map[reconcile.Request]ticket{}, taken: map[string]int{}, waiting: map[string][]reconcile.Request{}}
}

// options gives the controller a worker for every slot, so that a Machine with a slot never waits for one.
func (s *slots) options() controller.Options {
	options := requeue.Options(s.workers + sharedFactor*s.workers + spareWorkers)
	options.RateLimiter = keepBackoff{options.RateLimiter, s}
	return options
}

// acquire reports whether the Machine has a slot in that group, which it must then release.
func (s *slots) acquire(req reconcile.Request, group string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t, found := s.tickets[req]; !found || t.group != group {
		s.drop(req)
		if len(s.waiting[group]) == 0 && s.hasRoom(group) {
			s.grant(req, group)
		} else {
			s.tickets[req], s.waiting[group] = ticket{group: group}, append(s.waiting[group], req)
		}
	}
	return s.tickets[req].granted
}

// release gives up the Machine's slot or its place in line, if it has either.
func (s *slots) release(req reconcile.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(req)
}

// hasRoom never refuses a group its first slot, so every line has a slot whose release will move it.
func (s *slots) hasRoom(group string) bool {
	taken := s.taken[group]
	if group == noProvider {
		return taken < s.workers
	}
	return taken == 0 || (taken < s.workers/2 && s.total-s.taken[noProvider] < sharedFactor*s.workers)
}

func (s *slots) grant(req reconcile.Request, group string) {
	s.tickets[req] = ticket{group, true}
	s.taken[group]++
	s.total++
}

func (s *slots) drop(req reconcile.Request) {
	t, found := s.tickets[req]
	if !found {
		return
	}
	delete(s.tickets, req)
	line := s.waiting[t.group]
	if t.granted {
		s.taken[t.group]--
		s.total--
	} else {
		line = slices.DeleteFunc(line, func(other reconcile.Request) bool { return other == req })
	}
	for ; len(line) > 0 && s.hasRoom(t.group); line = line[1:] {
		s.grant(line[0], t.group)
		s.wake(line[0])
	}
	if s.waiting[t.group] = line; s.taken[t.group] == 0 {
		delete(s.taken, t.group)
		delete(s.waiting, t.group)
	}
}

// keepBackoff keeps the backoff of a Machine that was refused a slot. The controller takes that reconcile
// for a success, so more failing Machines than slots would otherwise be retried with no pause.
type keepBackoff struct {
	workqueue.TypedRateLimiter[reconcile.Request]
	slots *slots
}

func (k keepBackoff) Forget(req reconcile.Request) {
	k.slots.mu.Lock()
	defer k.slots.mu.Unlock()
	if _, refused := k.slots.tickets[req]; !refused {
		k.TypedRateLimiter.Forget(req)
	}
}
