// Package trackerapi is the wire format between holdfast-tracker and the operator.
// It imports nothing of Kubernetes. Fields may be added but never renamed or removed:
// trackers in long-lived pods are often older than the operator.
package trackerapi

const (
	// DefaultPort is where a sidecar listens.
	DefaultPort = 8080
	// StatusPath answers GET with a Status.
	StatusPath = "/status"
	// ReadsBlindHeader says, with any value, that the caller reads Status.Blind. Other callers get
	// the status 500 from a blind sidecar that found no session.
	ReadsBlindHeader = "Holdfast-Reads-Blind"
	// WorkParameter lists, in the query of StatusPath, the kinds of work to report, such as "exec,port:8888".
	WorkParameter = "work"
	// MaxReplyBytes is the most that the operator reads of one reply.
	MaxReplyBytes = 1 << 20
	// MaxProcesses is the most processes that a Status lists. Total counts them all.
	MaxProcesses = 256
)

// Status is a superset of what login-protector's local-session-tracker answers.
type Status struct {
	// Total is the number of processes that have a controlling terminal.
	Total     int       `json:"total"`
	Processes []Process `json:"processes"`
	// Sessions is what the operator goes by. It is nil only from login-protector's tracker, whose
	// every process then counts as a terminal in use.
	Sessions []Session `json:"sessions"`
	// Work has the sessions of other kinds, once any caller has asked for them with WorkParameter.
	Work []Session `json:"work,omitempty"`
	// LookedForWork tells an empty Work from the reply of an older tracker, which ignores WorkParameter.
	LookedForWork bool `json:"lookedForWork,omitempty"`
	// Blind says why the tracker may be missing terminals. Finding no session then proves nothing.
	Blind string `json:"blind,omitempty"`
}

// Process is a process with a controlling terminal.
type Process struct {
	PID string `json:"pid"`
	// Command is the kernel's short name for the process, never its arguments.
	Command string `json:"command"`
	// User is a name when one is known, else the numeric ID.
	User string `json:"user"`
	// Terminal is a name such as "pts/0". login-protector's tracker leaves it out.
	Terminal string `json:"terminal,omitempty"`
}
