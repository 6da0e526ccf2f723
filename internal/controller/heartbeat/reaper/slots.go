package reaper

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// slots enforces a policy's maxConcurrent. An object has a slot from just before we delete it until the watch
// shows that it has gone, however long its finalizers take. It is safe for concurrent use.
type slots struct {
	limit int
	// changed asks for the policy's status to be written.
	changed func()

	mu    sync.Mutex
	taken map[types.NamespacedName]types.UID
}

// available reports whether the object has a slot or could take one.
func (s *slots) available(key types.NamespacedName) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.availableLocked(key)
}

func (s *slots) availableLocked(key types.NamespacedName) bool {
	_, has := s.taken[key]
	return has || len(s.taken) < s.limit
}

// take gives a slot, if one is available, to an object that we are about to delete.
func (s *slots) take(key types.NamespacedName, uid types.UID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.availableLocked(key) {
		return false
	}
	s.taken[key] = uid
	return true
}

// observe is called for every object that the watch shows. One that is marked and being deleted gets a slot even
// above the limit, which is how a restarted operator counts the deletions that it began before.
func (s *slots) observe(key types.NamespacedName, uid types.UID, deleting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch holder, has := s.taken[key]; {
	case deleting && holder != uid:
		s.taken[key] = uid
		s.changed()
	case has && holder != uid:
		// The holder was replaced by an object of the same name while the watch was down.
		delete(s.taken, key)
		s.changed()
	}
}

func (s *slots) free(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, has := s.taken[key]; has {
		delete(s.taken, key)
		s.changed()
	}
}

// inFlight returns the number of slots taken, and the holder whose name sorts first.
func (s *slots) inFlight() (count int, first string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.taken {
		if name := cache.ObjectName(key).String(); first == "" || name < first {
			first = name
		}
	}
	return len(s.taken), first
}
