package trackerapi

// WarnPath takes a POST of a Warning, shows it on terminals, and answers with a WarnResult.
const WarnPath = "/warn"

// Warning tells the people in a pod that it is about to be evicted. It has no free text: the tracker
// writes the sentences, since a sidecar cannot know who is calling.
type Warning struct {
	// Node is the pod's node, and RequestedBy the Kubernetes user whose eviction was refused.
	Node        string `json:"node"`
	RequestedBy string `json:"requestedBy"`
	SecondsLeft int    `json:"secondsLeft"`
	// PodUID and ContainerIDs choose the terminals on a node tracker. A sidecar ignores them.
	PodUID       string   `json:"podUID,omitempty"`
	ContainerIDs []string `json:"containerIDs,omitempty"`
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
