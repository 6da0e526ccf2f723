package trackerapi

import (
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/work"
)

const (
	// NodePort is where a node tracker listens, with mutual TLS.
	NodePort = 8443
	// NodeStatusPath answers GET with a NodeStatus. The request may have a NodeRequest as its body, which an older
	// tracker ignores. It would refuse a POST, or a query long enough for a full node.
	NodeStatusPath = "/node/status"
	// MaxNodeReplyBytes is the most that the operator reads of a NodeStatus, which it decodes as it arrives.
	MaxNodeReplyBytes = 128 << 20
	// MaxSessions is the most sessions listed for a sidecar's pod or for one container of a node.
	// Past it, the most idle are left out.
	MaxSessions = 16
	// MaxWork is the most sessions listed as Work for one pod, which is MaxSessions of each kind.
	MaxWork = 6 * MaxSessions
	// MaxNodeRequestBytes is the most that a node tracker reads of a NodeRequest.
	MaxNodeRequestBytes = 4 << 20
)

// Kind is what a Session is.
type Kind string

// The kinds of session. The operator takes a kind that it does not know for a KindTerminal.
const (
	// KindTerminal is a terminal that is the controlling one of some process.
	KindTerminal Kind = "terminal"
	// KindCommand is a running `holdfast-tracker hold`. It is never idle.
	KindCommand Kind = "command"
)

// The kinds that are listed under Work, where an operator that does not know them does not look.
const (
	// KindExec is a command that the container runtime started without a terminal.
	KindExec Kind = work.Exec
	// KindSSH is an authenticated ssh connection without a terminal.
	KindSSH Kind = work.SSH
	// KindPortForward stands for all the connections that the runtime forwards to one port.
	KindPortForward Kind = work.PortForward
	// KindCPU is sustained CPU use.
	KindCPU Kind = work.CPU
	// KindPort stands for all the connections to one port.
	KindPort Kind = work.Port
	// KindExtension is a request for more time, and no work. Its Command is a duration.
	KindExtension Kind = "extension"
)

// Session is one terminal, held command or piece of work. All but IdleSeconds, and Command if its process
// calls exec, stay the same while it lasts.
type Session struct {
	Kind Kind `json:"kind"`
	// ContainerID is the runtime's ID without a scheme, if known.
	ContainerID string `json:"containerID,omitempty"`
	Terminal    string `json:"terminal,omitempty"`
	// User and Command are those of the terminal's first process, or of the held command.
	User      string    `json:"user"`
	Command   string    `json:"command"`
	StartedAt time.Time `json:"startedAt"`
	// Port is set for KindPortForward and KindPort.
	Port int `json:"port,omitempty"`
	// InExec is set for a KindCPU whose processes are those of an exec, which may be the kubelet's. The
	// other fields are then that exec's.
	InExec bool `json:"inExec,omitempty"`
	// IdleSeconds is how long the tracker is sure that there was no activity.
	IdleSeconds float64 `json:"idleSeconds"`
}

// StillRuntime reports whether a process of this name is the container runtime, about to become a command.
func StillRuntime(command string) bool { return strings.HasPrefix(command, "runc:[") }

// NodeRequest says which pods' work to report. A tracker goes on reporting it for a while.
type NodeRequest struct {
	Pods []PodRequest `json:"pods"`
}

// PodRequest asks for the work in one pod, whose containers are those that have its UID or one of these IDs.
type PodRequest struct {
	UID          string   `json:"uid"`
	ContainerIDs []string `json:"containerIDs,omitempty"`
	// Work is a list such as "exec,port:8888".
	Work work.List `json:"work"`
	// Follow has the pod's changes reported at NodeChangesPath. A session whose idle time passes IdleSeconds, in
	// either direction, is such a change.
	Follow      bool    `json:"follow,omitempty"`
	IdleSeconds float64 `json:"idleSeconds,omitempty"`
}

// NodeStatus lists every container that has a process on the node, in use or not, so that the
// operator can tell an idle container from one that the tracker cannot see.
type NodeStatus struct {
	Containers []Container `json:"containers"`
	// LookedForWork tells containers without Work from the reply of an older tracker, which ignores a NodeRequest.
	LookedForWork bool `json:"lookedForWork,omitempty"`
	// Cursor names this scan. A tracker that does not serve NodeChangesPath leaves it out.
	Cursor Cursor `json:"cursor,omitzero"`
}

// Container is one container of a node.
type Container struct {
	// ID is the runtime's ID without a scheme.
	ID string `json:"id"`
	// PodUID is set where the container's cgroup names it. It finds a container that is too new to
	// be in its pod's status.
	PodUID   string    `json:"podUID,omitempty"`
	Sessions []Session `json:"sessions,omitempty"`
	// Work has the sessions of other kinds, for a pod that a NodeRequest has named.
	Work []Session `json:"work,omitempty"`
	// Error is why this container could not be read.
	Error string `json:"error,omitempty"`
}
