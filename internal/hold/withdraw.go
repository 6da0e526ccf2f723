package hold

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// Withdraw takes what the operator wrote off pod, and puts back what the autoscaler hints replaced.
// keepDrain leaves a drain's record, and LabelPodUID, by which the pod is found again.
func Withdraw(patch *podstatus.Patch, pod *corev1.Pod, keepDrain bool) {
	patch.RemoveCondition(ConditionHeld)
	patch.RemoveCondition(ConditionUnreachable)
	patch.Annotation(AnnotationReport, nil)
	patch.Annotation(AnnotationVisits, nil)
	SetHints(patch, pod, false)
	if !keepDrain {
		patch.RemoveCondition(ConditionDrain)
		patch.RemoveCondition(ConditionWarned)
		patch.RemoveCondition(ConditionRemoval)
		patch.Label(LabelPodUID, nil)
	}
}
