package health

import (
	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/watchers"
)

// decide returns the MarkedForDeletion condition, or nil to leave it as it is, and whether to delete m now.
func decide(m *v1alpha1.Machine, v watchers.Verdict, breakerOpen bool) (mark *status.State, remove bool) {
	marked := m.Is(agentapi.ConditionMarkedForDeletion)
	switch {
	case v.UID != m.UID || v.Health == watchers.Unjudged, marked && v.Health == watchers.Stale && v.Cause == watchers.StillMarked:
		return nil, false
	case v.Health == watchers.Unreadable:
		return &status.State{Reason: machine.ReasonHeartbeatUnreadable, Message: "The Machine's health cannot be judged: " + v.Err.Error()}, false
	case v.Health != watchers.Stale && m.Condition(agentapi.ConditionMarkedForDeletion) == nil:
		return nil, false
	case v.Health == watchers.Exempt:
		return &status.State{Reason: machine.ReasonExempt, Message: "The Machine is exempt"}, false
	case v.Health != watchers.Stale:
		return &status.State{Reason: machine.ReasonRecovered, Message: "The Machine is no longer stale"}, false
	}

	mark = &status.State{True: true, Reason: machine.ReasonUnhealthy, Message: "Stale, because " + explain(m, v)}
	switch v.Cause {
	case watchers.NeverReported:
		mark.Reason = machine.ReasonNeverReported
	case watchers.Silent:
		mark.Reason = machine.ReasonHeartbeatStopped
	}
	switch {
	case breakerOpen:
		mark.Message += ". So many others are stale too that it looks like an outage, and none is deleted"
	case m.Is(agentapi.ConditionHeld) && v.Cause != watchers.Silent:
		// A silent agent's Held may be out of date, so it prevents no deletion. Termination still waits on it.
		mark.Message += ". It is not deleted while someone is working on it"
	case marked && v.Due:
		return mark, true
	default:
		mark.Message += ". Unless it recovers, it is deleted after " + string(m.Spec.Health.DeletionGracePeriod)
	}
	return mark, false
}

func explain(m *v1alpha1.Machine, v watchers.Verdict) string {
	if names := m.Spec.Health.Conditions; v.Signal < len(names) {
		return v.Explain("condition " + names[v.Signal])
	}
	return v.Explain("a condition") // The list has just been edited.
}
