package trackerapi

import "time"

// Both paths take a POST of a Warning, show it on terminals, and answer with a WarnResult.
const (
	WarnPath = "/warn"
	// NoticePath is for what is no countdown. An older tracker, which would word it as one, answers 404.
	NoticePath = "/notice"
)

// WarningKind chooses the sentences of a Warning.
type WarningKind string

// The kinds of warning. A tracker takes one that it does not know for a WarnDrain.
const (
	// WarnDrain counts down to a drain's deadline.
	WarnDrain WarningKind = ""
	// WarnReturned does so for a deadline that uncordoning the node no longer cancels.
	WarnReturned WarningKind = "returned"
	// WarnMaxHold counts down to the end of a hold that has reached its maximum age.
	WarnMaxHold WarningKind = "maxHold"
	// WarnExpired says that the deadline has passed.
	WarnExpired WarningKind = "expired"
	// WarnCancelled says that the deadline no longer applies.
	WarnCancelled WarningKind = "cancelled"
	// WarnEvicting is the last message before an eviction.
	WarnEvicting WarningKind = "evicting"
	// WarnUpdatePending says that the rollout of RequestedBy waits for the pod, with no deadline.
	WarnUpdatePending WarningKind = "updatePending"
)

// Cause says why a pod is deleted. It is empty for an eviction.
type Cause string

// The causes. A tracker takes one that it does not know for a CauseDelete.
const (
	// CauseDelete is a delete by the user RequestedBy.
	CauseDelete Cause = "delete"
	// With these, RequestedBy is an object, such as "deployment/web" or "namespace/team".
	CauseRollout   Cause = "rollout"
	CauseScaleDown Cause = "scaleDown"
	// CauseParentDeleted is the deletion of the pod's owner or namespace.
	CauseParentDeleted Cause = "parentDeleted"
)

// Warning tells the people in a pod that it is about to be evicted. It has no free text: the tracker
// writes the sentences, since a sidecar cannot know who is calling.
type Warning struct {
	Kind WarningKind `json:"kind,omitempty"`
	// Cause goes with WarnDrain and WarnEvicting.
	Cause Cause `json:"cause,omitempty"`
	// Pod is NAMESPACE/NAME.
	Pod      string    `json:"pod,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Node is the pod's node, and RequestedBy the Kubernetes user whose eviction was refused.
	Node        string `json:"node"`
	RequestedBy string `json:"requestedBy"`
	SecondsLeft int    `json:"secondsLeft"`
	// PodUID and ContainerIDs choose the terminals on a node tracker. A sidecar ignores them.
	PodUID       string   `json:"podUID,omitempty"`
	ContainerIDs []string `json:"containerIDs,omitempty"`
	// Terminals, if set, limits the warning to those with these names, such as "pts/0".
	Terminals []string `json:"terminals,omitempty"`
}

// Path returns where w must be posted.
func (w Warning) Path() string {
	if w.Kind == WarnExpired || w.Kind == WarnCancelled || w.Kind == WarnEvicting || w.Kind == WarnUpdatePending {
		return NoticePath
	}
	return WarnPath
}

// WarnResult says which terminals were told.
type WarnResult struct {
	Written  int           `json:"written"`
	Failures []WarnFailure `json:"failures,omitempty"`
}

// WarnFailure is a terminal that could not be written to.
type WarnFailure struct {
	Terminal string `json:"terminal"`
	Error    string `json:"error"`
}
