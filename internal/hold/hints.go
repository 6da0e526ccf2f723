package hold

import (
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// hints tell autoscalers and the ReplicaSet controller to pick another pod.
var hints = map[string]string{
	"karpenter.sh/do-not-disrupt":                    "true",
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
	corev1.PodDeletionCost:                           strconv.Itoa(math.MaxInt32),
}

// IsHint reports whether key is an annotation that SetHints may replace.
func IsHint(key string) bool {
	_, found := hints[key]
	return found
}

// SetHints puts the autoscaler annotations on pod, or puts back what was there. What they replace is
// saved in the same patch, so no crash can lose it. A value that someone sets meanwhile is the one
// that stays in the end.
func SetHints(patch *podstatus.Patch, pod *corev1.Pod, on bool) {
	replaced := readJSON[map[string]*string](pod, annotationReplaced)
	saving := map[string]*string{}
	for key, ours := range hints {
		theirs, saved := replaced[key]
		if current, found := pod.Annotations[key]; !found {
			theirs = nil
		} else if !saved || current != ours {
			theirs = &current
		}
		if key == corev1.PodDeletionCost && theirs != nil && !validCost(*theirs) {
			theirs = nil // A mangled record must not make every later patch invalid.
		}
		saving[key] = theirs
		if on {
			patch.Annotation(key, &ours)
		} else if saved {
			patch.Annotation(key, theirs)
		}
	}
	if on {
		patch.Annotation(annotationReplaced, encodeJSON(saving))
	} else {
		patch.Annotation(annotationReplaced, nil)
	}
}

func validCost(s string) bool {
	cost, err := strconv.ParseInt(s, 10, 32)
	return err == nil && strconv.FormatInt(cost, 10) == s
}
