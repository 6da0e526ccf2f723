package hold

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// Withdraw removes everything that the operator wrote on pod, and restores what the autoscaler hints replaced.
// keepDrain leaves a deadline's conditions, and LabelPodUID, without which the operator would not see the pod again.
func Withdraw(patch *podstatus.Patch, pod *corev1.Pod, keepDrain bool) {
	for _, kind := range []corev1.PodConditionType{
		ConditionHeld, ConditionUnreachable, ConditionMaxHold, ConditionCancelled, ConditionManual, ConditionExtended,
		ConditionIdle, ConditionUpdatePending,
	} {
		patch.RemoveCondition(kind)
	}
	patch.Annotation(AnnotationReport, nil)
	patch.Annotation(AnnotationVisits, nil)
	SetInherited(patch, pod, Membership{})
	SetHints(patch, pod, Hints{})
	if !keepDrain {
		patch.RemoveCondition(ConditionDrain)
		patch.RemoveCondition(ConditionDelete)
		patch.RemoveCondition(ConditionWarned)
		patch.RemoveCondition(ConditionNotified)
		patch.RemoveCondition(ConditionRemoval)
		patch.Label(LabelPodUID, nil)
	}
}
