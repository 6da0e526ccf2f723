package heartbeat

import (
	"fmt"

	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Breaker returns the BreakerOpen condition for a fleet.
func Breaker(census watchers.Census) status.State {
	if !census.BreakerOpen {
		return status.State{Reason: ReasonWithinMaxStale, Message: "No more are stale than maxStale allows"}
	}
	message := fmt.Sprintf("%d of %d are stale and maxStale allows %d", census.Stale, census.Stale+census.Healthy, census.Limit)
	if census.Stale <= census.Limit {
		message += ", less those deleted just now"
	}
	return status.State{True: true, Reason: ReasonTooManyStale, Message: message +
		". That looks like an outage, so nothing is deleted. If they are really dead, delete them or raise maxStale"}
}
