package watchers

import "slices"

// subject is what a call examines: one target, or else a group.
type subject[K comparable] struct {
	target identity[K]
	group  string
}

// abandonedCalls tracks the calls that have outlived their context, each by a channel that is closed when it
// returns. New calls for the same subject wait for them. A probe that never returns thus costs one goroutine in
// all, not one for each sweep, even if its target leaves the list and comes back.
type abandonedCalls[S comparable] map[S][]chan struct{}

// add notes a call, and returns what to call when it returns.
func (a abandonedCalls[S]) add(s S) func() {
	returned := make(chan struct{})
	a[s] = append(a[s], returned)
	return func() {
		close(returned)
		if a[s] = slices.DeleteFunc(a[s], isClosed); len(a[s]) == 0 {
			delete(a, s)
		}
	}
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
