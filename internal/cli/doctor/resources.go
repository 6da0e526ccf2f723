package doctor

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror"
)

// checkReady reports whether one of our resources is Ready, and adds a finding if not. current says
// that its status is of its latest edit.
func (e *exam) checkReady(check string, o object, current bool, conditions []metav1.Condition) bool {
	switch ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); {
	case ready == nil || !current:
		e.add(warning, check, o, "the operator has not acted on this version of it", "if this lasts, read the operator's log")
	case slices.Contains([]string{heartbeat.ReasonStarting, mirror.ReasonStarting, requeue.ReasonDisabled}, ready.Reason):
		e.add(warning, check, o, ready.Reason+": "+ready.Message, "nothing, if that is expected")
	case ready.Status != metav1.ConditionTrue:
		e.add(failure, check, o, ready.Reason+": "+ready.Message, e.run.Holdfast("why", o.ref()))
	default:
		return true
	}
	return false
}

func (e *exam) checkBreaker(o object, conditions []metav1.Condition, message string) {
	if meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionBreakerOpen) {
		e.add(warning, v1alpha1.ConditionBreakerOpen, o, message, e.run.Holdfast("why", o.ref()))
	}
}

func (e *exam) checkWarning(check string, o object, conditions []metav1.Condition) {
	if c := meta.FindStatusCondition(conditions, v1alpha1.ConditionWarning); c != nil && c.Status == metav1.ConditionTrue {
		e.add(warning, check, o, c.Reason+": "+c.Message, "nothing, if that is expected")
	}
}

func (e *exam) checkPolicies() {
	for _, p := range e.policies.Items {
		o := object{Kind: "HeartbeatPolicy", Name: p.Name}
		if e.checkReady("PolicyNotReady", o, p.Status.ObservedGeneration == p.Generation, p.Status.Conditions) {
			e.checkBreaker(o, p.Status.Conditions, "more objects are stale than maxStale allows, so none is deleted")
			e.checkWarning("PolicyWarning", o, p.Status.Conditions)
		}
	}
}

func (e *exam) checkMirrors() {
	for _, m := range e.mirrors.Items {
		e.checkReady("MirrorNotReady", object{Kind: "StateMirror", Name: m.Name}, m.Status.ObservedGeneration == m.Generation, m.Status.Conditions)
	}
}

func (e *exam) checkSignals() {
	for _, s := range e.signals.Items {
		o := object{Kind: "Signal", Name: s.Name}
		if e.checkReady("SignalNotReady", o, s.Status.ObservedGeneration == s.Generation, s.Status.Conditions) {
			e.checkBreaker(o, s.Status.Conditions, "more objects are selected than maxAffected allows, so nothing new is affected")
			e.checkWarning("SignalWarning", o, s.Status.Conditions)
		}
	}
}
