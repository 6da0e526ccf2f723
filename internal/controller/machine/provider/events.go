package provider

import (
	"fmt"

	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/watchers"
)

func orphanCollectedEvent(orphan watchers.Instance) events.Event {
	return events.Event{Warning: true, Reason: machine.ReasonOrphanCollected, Message: fmt.Sprintf("Deleted instance %s, whose Machine %s is gone", orphan.ID, orphan.Owner)}
}

func breakerOpenEvent(message string) events.Event {
	return events.Event{Warning: true, Reason: machine.ReasonBreakerOpen, Message: message}
}
