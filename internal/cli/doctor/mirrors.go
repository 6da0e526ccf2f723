package doctor

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func (e *exam) checkMirrors() {
	for _, m := range e.mirrors.Items {
		o := object{Kind: "StateMirror", Name: m.Name}
		switch ready := meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionReady); {
		case ready == nil || m.Status.ObservedGeneration != m.Generation:
			e.add(warning, "MirrorNotReady", o, "the operator has not acted on this version of the mirror", "if this lasts, read the operator's log")
		case ready.Reason == "Starting" || ready.Reason == "Disabled":
			e.add(warning, "MirrorNotReady", o, ready.Reason+": "+ready.Message, "nothing, if that is expected")
		case ready.Status != metav1.ConditionTrue:
			e.add(failure, "MirrorNotReady", o, ready.Reason+": "+ready.Message, e.run.Holdfast("why", o.ref()))
		}
	}
}
