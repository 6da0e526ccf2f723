package doctor

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func (e *exam) checkPolicies() {
	for _, p := range e.policies.Items {
		o := object{Kind: "HeartbeatPolicy", Name: p.Name}
		explain := e.run.Holdfast("why", o.ref())
		switch ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady); {
		case ready == nil || p.Status.ObservedGeneration != p.Generation:
			e.add(warning, "PolicyNotReady", o, "the operator has not acted on this version of the policy", "if this lasts, read the operator's log")
		case ready.Reason == "Starting" || ready.Reason == "Disabled":
			e.add(warning, "PolicyNotReady", o, ready.Reason+": "+ready.Message, "nothing, if that is expected")
		case ready.Status != metav1.ConditionTrue:
			e.add(failure, "PolicyNotReady", o, ready.Reason+": "+ready.Message, "mend that cause; the policy then recovers by itself")
		case meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionBreakerOpen):
			e.add(warning, "BreakerOpen", o, "more objects are stale than maxStale allows, so none is deleted", explain)
		}
	}
}
