package watchers

import (
	"maps"
	"slices"
	"sync"
)

// abandonedCalls tracks the calls of Probe that have outlived their context, each by a channel that is closed
// when it returns. New probes of the same target wait for them. A probe that never returns thus costs one
// goroutine in all, not one for each sweep, even if its target leaves the list and comes back.
type abandonedCalls[ID comparable] struct {
	mu    sync.Mutex
	calls map[ID][]chan struct{}
}

// add notes a call that was given up on, unless it has returned meanwhile.
func (a *abandonedCalls[ID]) add(id ID, returned chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if isClosed(returned) {
		return
	}
	if a.calls == nil {
		a.calls = map[ID][]chan struct{}{}
	}
	a.calls[id] = append(a.calls[id], returned)
}

// finish closes the channel of a call, abandoned or not, and forgets it.
func (a *abandonedCalls[ID]) finish(id ID, returned chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	close(returned)
	if rest := slices.DeleteFunc(a.calls[id], isClosed); len(rest) > 0 {
		a.calls[id] = rest
	} else {
		delete(a.calls, id)
	}
}

func (a *abandonedCalls[ID]) of(id ID) []chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls[id])
}

func (a *abandonedCalls[ID]) all() []chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(a.calls))...)
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
