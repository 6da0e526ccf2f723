package heartbeat

// Reasons of a HeartbeatPolicy's Ready condition, besides those that packages requeue and kinds define.
// All but the first two are also the reasons of a warning Event.
const (
	ReasonObserving         = "Observing"
	ReasonStarting          = "Starting"
	ReasonObservationBroken = "ObservationBroken"
	ReasonNoHeartbeats      = "NoHeartbeats"
	ReasonUnreadable        = "Unreadable"
)

// Reasons of the BreakerOpen condition.
const (
	ReasonWithinMaxStale = "WithinMaxStale"
	ReasonTooManyStale   = "TooManyStale"
)

// Reasons of the Events on a policy.
const (
	ReasonReaped        = "Reaped"
	ReasonBreakerOpen   = "BreakerOpen"
	ReasonMaxConcurrent = "MaxConcurrent"
	ReasonMarksLeft     = "MarksLeft"
)

// Reasons of the Events on an object that a policy matches.
const (
	ReasonMarkedForDeletion   = "MarkedForDeletion"
	ReasonRecovered           = "Recovered"
	ReasonUnmarked            = "Unmarked"
	ReasonHeartbeatUnreadable = "HeartbeatUnreadable"
	ReasonDeletionBlocked     = "DeletionBlocked"
	ReasonReapFailed          = "ReapFailed"
)
