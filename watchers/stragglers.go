package watchers

import (
	"slices"
	"sync"
)

// stragglers tracks the calls of Probe that have outlived their context, each
// by a channel that is closed when it returns. New probes of the same target
// wait for them, so a probe that never returns costs one goroutine and not one
// a sweep, even if its target leaves the list and comes back.
type stragglers[ID comparable] struct {
	mu    sync.Mutex
	calls map[ID][]chan struct{}
}

// add notes a call that was given up on, unless it has returned meanwhile.
func (s *stragglers[ID]) add(id ID, returned chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isClosed(returned) {
		return
	}
	if s.calls == nil {
		s.calls = map[ID][]chan struct{}{}
	}
	s.calls[id] = append(s.calls[id], returned)
}

// finish closes the channel of a call, straggler or not, and forgets it.
func (s *stragglers[ID]) finish(id ID, returned chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(returned)
	if rest := slices.DeleteFunc(s.calls[id], isClosed); len(rest) > 0 {
		s.calls[id] = rest
	} else {
		delete(s.calls, id)
	}
}

func (s *stragglers[ID]) of(id ID) []chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls[id])
}

func (s *stragglers[ID]) all() []chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []chan struct{}
	for _, calls := range s.calls {
		all = append(all, calls...)
	}
	return all
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
