package trackerapi

import "time"

const (
	// NodeChangesPath answers the POST of a ChangesRequest with NodeChanges, once there are any or the wait is over.
	// It answers 410 for the Cursor of another run.
	NodeChangesPath = "/node/changes"
	// MinScanInterval is the least interval that a ChangesRequest gets.
	MinScanInterval = 10 * time.Millisecond
	// MaxWait is the longest that a ChangesRequest waits.
	MaxWait = time.Minute
)

// Cursor names one scan of a node tracker.
type Cursor struct {
	// Run differs each time the tracker starts.
	Run string `json:"run"`
	// Scan counts up within a run.
	Scan uint64 `json:"scan"`
}

// ChangesRequest waits for a change in the pods that were asked about with PodRequest.Follow.
type ChangesRequest struct {
	Since Cursor `json:"since"`
	// IntervalSeconds is the longest gap between scans while the request waits.
	IntervalSeconds float64 `json:"intervalSeconds"`
	// WaitSeconds is when to answer even though nothing has changed.
	WaitSeconds float64 `json:"waitSeconds"`
}

// NodeChanges says only which pods to ask about again, so that it can never overtake a newer NodeStatus.
type NodeChanges struct {
	// Cursor is the Since of the next request.
	Cursor Cursor `json:"cursor"`
	// Pods has the UID of each pod that changed in any scan after Since, even if it has changed back.
	Pods []string `json:"pods,omitempty"`
}
