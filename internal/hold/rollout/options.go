package rollout

import (
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

const maxGroupName = 253

// Options is what a set's annotations ask of its rollout.
type Options struct {
	// Group is shared by the sets of a namespace that are rolled one after another. It is empty for most.
	Group  string
	Paused bool
	// MaxUnavailable is at least 1.
	MaxUnavailable int
	// Problems describes each annotation that could not be followed.
	Problems []string
}

// OptionsOf reads set's annotations. A bad value gives way to the one that evicts the least.
func OptionsOf(set *appsv1.StatefulSet) Options {
	o := Options{Group: plaintext.Line(strings.TrimSpace(set.Annotations[hold.AnnotationRolloutGroup]), maxGroupName), MaxUnavailable: 1}
	problem := func(key, advice string) {
		o.Problems = append(o.Problems, fmt.Sprintf("annotation %s is %.64q: %s", key, set.Annotations[key], advice))
	}
	if value, found := set.Annotations[hold.AnnotationRolloutPaused]; found {
		paused, err := strconv.ParseBool(strings.TrimSpace(value))
		if o.Paused = paused || err != nil; err != nil {
			problem(hold.AnnotationRolloutPaused, `use "true" or "false"; the rollout is paused until then`)
		}
	}
	if value, found := set.Annotations[hold.AnnotationRolloutMaxUnavailable]; found {
		value = strings.TrimSpace(value)
		if n, err := strconv.ParseInt(strings.TrimSuffix(value, "%"), 10, 32); err != nil || n < 1 {
			problem(hold.AnnotationRolloutMaxUnavailable, "use a number of pods from 1, or a percentage such as 25%")
		} else {
			scaled, _ := intstr.GetScaledValueFromIntOrPercent(new(intstr.Parse(value)), int(ptr.Deref(set.Spec.Replicas, 1)), false)
			o.MaxUnavailable = max(scaled, 1)
		}
	}
	return o
}

// Rolled reports whether holdfast rolls set, which may be nil. The set must carry the label itself: other
// operators use OnDelete to roll their own sets, and a Namespace's label must not take that from them.
func Rolled(set *appsv1.StatefulSet) bool {
	if set == nil || set.DeletionTimestamp != nil || set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType {
		return false
	}
	on, _ := hold.OptedIn(set) // The enroll controller reports a bad value.
	return on
}
