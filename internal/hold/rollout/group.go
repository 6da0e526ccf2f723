package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// Siblings returns those of sets that are rolled in the same group as set.
func Siblings(set *appsv1.StatefulSet, sets []appsv1.StatefulSet) (siblings []*appsv1.StatefulSet) {
	group := OptionsOf(set).Group
	for i := range sets {
		other := &sets[i]
		if group != "" && other.Namespace == set.Namespace && other.Name != set.Name && Rolled(other) && OptionsOf(other).Group == group {
			siblings = append(siblings, other)
		}
	}
	return siblings
}

// NothingBlocked is the Blocked for a sibling's plan, whose next step does not matter.
func NothingBlocked(*corev1.Pod) string { return "" }

// InGroup returns p, the plan of the named set, with its step withheld unless it is that set's turn. siblings has
// the plan of each other set in the group, by name.
//
// A set with an outdated pod down goes first, so that a corrected revision can bring it back. Then comes one that
// is partly updated, and then the first by name. No available pod is taken while a sibling has one down.
func (p Plan) InGroup(name string, siblings map[string]Plan) Plan {
	if p.Outdated == 0 || p.Stale || p.Options.Paused {
		return p
	}
	for _, other := range slices.Sorted(maps.Keys(siblings)) {
		var why string
		switch sibling := siblings[other]; {
		case sibling.Stale:
			why = "has a change that its controller has not seen"
		case sibling.Outdated > 0 && !sibling.Options.Paused && cmp.Or(cmp.Compare(sibling.urgency(), p.urgency()), cmp.Compare(name, other)) > 0:
			why = "goes first"
		case sibling.Unavailable > 0 && p.Evict != nil && podstatus.IsTrue(p.Evict, corev1.PodReady):
			why = "has pods that are not available"
		default:
			continue
		}
		p.Evict, p.Queued = nil, true
		p.Waits = []Wait{{Message: fmt.Sprintf("StatefulSet %s of the group %q %s", other, p.Options.Group, why)}}
		break
	}
	return p
}

func (p Plan) urgency() int {
	switch {
	case p.broken:
		return 2
	case p.Outdated < p.Replicas:
		return 1
	}
	return 0
}
