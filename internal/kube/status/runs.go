package status

import (
	"maps"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Runs holds, by name, the background work that each resource of a kind has started, such as its watches. It is
// safe for concurrent use, and the zero value is empty.
type Runs[R interface{ Stop() }] struct {
	mu   sync.Mutex
	runs map[string]R
}

// Get returns the zero R for a resource with no run.
func (r *Runs[R]) Get(name string) R {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs[name]
}

// All returns a copy.
func (r *Runs[R]) All() map[string]R {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.runs)
}

// Add records a run for a resource that has none.
func (r *Runs[R]) Add(name string, run R) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runs == nil {
		r.runs = map[string]R{}
	}
	r.runs[name] = run
}

// Stop ends a resource's run, if it has one, and blocks as long as the run's own Stop does.
func (r *Runs[R]) Stop(name string) {
	r.mu.Lock()
	run, found := r.runs[name]
	delete(r.runs, name)
	r.mu.Unlock()
	if found {
		run.Stop()
	}
}

// Describes reports whether a run that was started from the object as it was then still matches it now: it is
// the same object, with the same spec, and is not being deleted.
func Describes(then, now metav1.Object) bool {
	return then.GetUID() == now.GetUID() && then.GetGeneration() == now.GetGeneration() && now.GetDeletionTimestamp() == nil
}
