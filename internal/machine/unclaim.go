package machine

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/holdfast-operator/holdfast/internal/machine/nodedrain"
)

// Unclaim takes off node all that a Machine's claim and termination put there, and reports whether
// there was any.
func Unclaim(node *corev1.Node) bool {
	count := func() int {
		return len(node.Labels) + len(node.Annotations) + len(node.Finalizers) + len(node.Spec.Taints)
	}
	before := count()
	delete(node.Labels, LabelClaim)
	delete(node.Annotations, AnnotationMachine)
	controllerutil.RemoveFinalizer(node, Finalizer)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&nodedrain.Taint) })
	return count() < before
}
