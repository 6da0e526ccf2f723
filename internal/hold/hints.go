package hold

import (
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

const doNotDisrupt = "karpenter.sh/do-not-disrupt"

// hints tell autoscalers and the ReplicaSet controller to pick another pod.
var hints = map[string]string{
	doNotDisrupt: "true",
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
	corev1.PodDeletionCost:                           strconv.Itoa(math.MaxInt32),
}

// Hints chooses among the hints. The zero value is none.
type Hints struct {
	// Autoscalers is all of them, and DeletionCost only that one.
	Autoscalers, DeletionCost bool
	// NodeLeaving leaves off do-not-disrupt. Karpenter would not evict such a pod, which starts the deadline and
	// the warnings. It would delete the pod when the node's own time is up.
	NodeLeaving bool
}

func (h Hints) has(key string) bool {
	if key == corev1.PodDeletionCost {
		return h.Autoscalers || h.DeletionCost
	}
	return h.Autoscalers && (key != doNotDisrupt || !h.NodeLeaving)
}

// SetHints puts the annotations that want chooses on pod, or puts back what was there. What they replace is
// saved in the same patch, so no crash can lose it. A value that someone sets meanwhile is the one
// that stays in the end.
func SetHints(patch *podstatus.Patch, pod *corev1.Pod, want Hints) {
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
		if want.has(key) {
			saving[key] = theirs
			patch.Annotation(key, &ours)
		} else if saved {
			patch.Annotation(key, theirs)
		}
	}
	if len(saving) > 0 {
		patch.Annotation(annotationReplaced, encodeJSON(saving))
	} else {
		patch.Annotation(annotationReplaced, nil)
	}
}

func validCost(s string) bool {
	cost, err := strconv.ParseInt(s, 10, 32)
	return err == nil && strconv.FormatInt(cost, 10) == s
}
