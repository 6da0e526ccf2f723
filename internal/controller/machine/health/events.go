package health

import (
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
)

// markEvent announces a change of the condition MarkedForDeletion.
func markEvent(mark status.State) events.Event {
	if mark.True {
		return events.Event{Warning: true, Reason: machine.ReasonMarkedForDeletion, Message: mark.Message}
	}
	return machine.ConditionEvent(mark, mark.Reason == machine.ReasonHeartbeatUnreadable)
}

func reapedEvent(why string) events.Event {
	return events.Event{Warning: true, Reason: machine.ReasonReaped, Message: "Deleted, because " + why}
}
