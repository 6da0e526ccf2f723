package hold

// Reasons of ConditionHeld.
const (
	ReasonInUse          = "InUse"
	ReasonUnknown        = "Unknown"
	ReasonIdle           = "Idle"
	ReasonReleased       = "Released" // also of the Event at the end of any hold
	ReasonReleasedOnce   = "ReleasedOnce"
	ReasonFlapping       = "Flapping"
	ReasonUnknownTimeout = "UnknownTimeout"
	ReasonDeadline       = "DrainDeadline"
	ReasonPodEnding      = "PodEnding"
	ReasonManual         = "Manual" // also of ConditionManual
	ReasonSignal         = "Signal" // also of each condition that a Signal sets
)

// ReasonManualShortened is the reason of ConditionManual if the hold ends earlier than was asked.
const ReasonManualShortened = "Shortened"

// Reasons of ConditionIdle.
const (
	ReasonWorkEnded = "WorkEnded"
	ReasonNeverUsed = "NeverUsed"
)

// ReasonProbeFailed is the reason of ConditionUnreachable.
const ReasonProbeFailed = "ProbeFailed"

// Reasons of ConditionDrain.
const (
	// ReasonNodeCordoned means that the pod's node was cordoned, so uncordoning it ends the drain.
	ReasonNodeCordoned = "NodeCordoned"
	// ReasonNodeLeaving is the same for a node that is tainted for removal, or being deleted.
	ReasonNodeLeaving = "NodeLeaving"
	// ReasonDrainReturned is either of those after a cancelled drain. Uncordoning no longer ends it.
	ReasonDrainReturned = "DrainReturned"
	// ReasonEvictionRefused is any other eviction. It is also the reason of a rollout's Event.
	ReasonEvictionRefused = "EvictionRefused"
)

// Reasons of ConditionWarned.
const (
	ReasonFirstWarning = "FirstWarning"
	ReasonFinalWarning = "FinalWarning"
	ReasonExpired      = "Expired"
)

// Reasons of Events. The doctor command reports a mistake under the same name as the Event for it.
const (
	ReasonHeld                 = "Held"
	ReasonEntered              = "Entered"
	ReasonTrackerUnreachable   = "TrackerUnreachable"
	ReasonInvalidLabel         = "InvalidLabel"
	ReasonInvalidOptions       = "InvalidOptions"
	ReasonBudgetFailed         = "BudgetFailed"
	ReasonOverlappingBudget    = "OverlappingBudget"
	ReasonDrainRequested       = "DrainRequested"
	ReasonDrainWaiting         = "DrainWaiting"
	ReasonMaxHoldReached       = "MaxHoldReached"
	ReasonDrainWarned          = "DrainWarned"
	ReasonWarningNotDelivered  = "WarningNotDelivered"
	ReasonDrainCancelled       = "DrainCancelled"
	ReasonRolloutWaiting       = "RolloutWaiting"
	ReasonEvicted              = "Evicted"
	ReasonRolloutComplete      = "RolloutComplete"
	ReasonRolloutBypassesHolds = "RolloutBypassesHolds"
	ReasonDeleteRequested      = "DeleteRequested"
	ReasonDeleteCancelled      = "DeleteCancelled"
	ReasonDeleted              = "Deleted"
	ReasonRemovedWhileHeld     = "RemovedWhileHeld"
	ReasonExtended             = "Extended" // also of ConditionExtended
	ReasonNotified             = "Notified" // also of ConditionNotified
	ReasonNotifyFailed         = "NotifyFailed"
)
