package health

import (
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
)

// markEvent announces a change of the condition MarkedForDeletion.
func markEvent(mark status.State) events.Notice {
	if mark.True {
		return events.Notice{Warning: true, Reason: machine.ReasonMarkedForDeletion, Message: mark.Message}
	}
	return machine.ConditionEvent(mark, mark.Reason == machine.ReasonHeartbeatUnreadable)
}

func reapedEvent(why string) events.Notice {
	return events.Notice{Warning: true, Reason: machine.ReasonReaped, Message: "Deleted, because " + why}
}
