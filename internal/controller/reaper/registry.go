package reaper

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// registry has the run of each policy that is being observed.
type registry struct {
	mu   sync.Mutex
	runs map[string]*run
}

func (r *registry) get(policy string) *run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs[policy]
}

// ofKind returns the runs that watch a kind, by name.
func (r *registry) ofKind(kind schema.GroupKind) []*run {
	r.mu.Lock()
	defer r.mu.Unlock()
	var runs []*run
	for _, run := range r.runs {
		if run.groupKind == kind {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b *run) int { return strings.Compare(a.policy.Name, b.policy.Name) })
	return runs
}

func (r *registry) add(run *run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs[run.policy.Name] = run
}

// stop ends a policy's run, if it has one. Once it returns, nothing more is written in its name.
func (r *registry) stop(policy string) {
	r.mu.Lock()
	run := r.runs[policy]
	delete(r.runs, policy)
	r.mu.Unlock()
	if run != nil {
		run.stop()
	}
}

// republish gives every doubtful object another look, since a policy that had a say in it has changed.
func (r *registry) republish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, run := range r.runs {
		run.fleet.Republish()
	}
}
