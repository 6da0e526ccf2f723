package heartbeat

// Reasons of a HeartbeatPolicy's Ready condition, besides those that packages requeue and kinds define.
// All but the first two are also the reasons of a warning Event.
const (
	ReasonObserving         = "Observing"
	ReasonStarting          = "Starting"
	ReasonObservationBroken = "ObservationBroken"
	ReasonNoHeartbeats      = "NoHeartbeats"
	ReasonUnreadable        = "Unreadable"
	ReasonSlowHeartbeats    = "SlowHeartbeats"
)

// Reasons of the Warning condition. All but the first are also the reasons of a warning Event.
const (
	ReasonNoWarnings          = "NoWarnings"
	ReasonStatusOnly          = "StatusOnly"
	ReasonConditionNotSeen    = "ConditionNotSeen"
	ReasonScanIntervalTooLong = "ScanIntervalTooLong"
	ReasonScanRateTooLow      = "ScanRateTooLow"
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
	ReasonApprovalSpent = "ApprovalSpent"
)

// Reasons of the Events on an object that a policy matches.
const (
	ReasonMarkedForDeletion   = "MarkedForDeletion"
	ReasonDeletionScheduled   = "DeletionScheduled"
	ReasonDeletionPostponed   = "DeletionPostponed"
	ReasonRecovered           = "Recovered"
	ReasonUnmarked            = "Unmarked"
	ReasonHeartbeatUnreadable = "HeartbeatUnreadable"
	ReasonDeletionBlocked     = "DeletionBlocked"
	ReasonReapFailed          = "ReapFailed"
)
