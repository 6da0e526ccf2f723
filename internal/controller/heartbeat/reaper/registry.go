package reaper

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-operator/holdfast/internal/kube/status"
)

// registry has the run of each policy that is being observed.
type registry struct{ status.Runs[*run] }

// ofKind returns the runs that watch a kind, by name.
func (r *registry) ofKind(kind schema.GroupKind) (runs []*run) {
	for _, run := range r.All() {
		if run.groupKind == kind {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b *run) int { return strings.Compare(a.policy.Name, b.policy.Name) })
	return runs
}

// republish gives every doubtful object another look, since a policy that had a say in it has changed.
func (r *registry) republish() {
	for _, run := range r.All() {
		run.fleet.Republish()
	}
}
