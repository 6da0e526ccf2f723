package watchers

import (
	"context"
	"crypto/tls"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
)

// SessionKind is what a Session is.
type SessionKind string

// The kinds of session.
const (
	// SessionTerminal is a terminal with recent input or real CPU use.
	SessionTerminal SessionKind = "Terminal"
	// SessionCommand is a command that runs under `holdfast-tracker hold`.
	SessionCommand SessionKind = "Command"
	// SessionBusy is work that the pod itself reports through its busy probe.
	SessionBusy SessionKind = "Busy"

	// The kinds below are reported only for a pod with TTYEndpoints.Work.

	// SessionExec is a command that the container runtime started without a terminal, as for `kubectl cp`.
	SessionExec SessionKind = "Exec"
	// SessionSSH is an ssh connection without a terminal.
	SessionSSH SessionKind = "SSH"
	// SessionPortForward stands for the connections that are forwarded to Session.Port.
	SessionPortForward SessionKind = "PortForward"
	// SessionCPU is sustained CPU use.
	SessionCPU SessionKind = "CPU"
	// SessionPort stands for the connections to Session.Port.
	SessionPort SessionKind = "Port"
	// SessionExtension is a request for more time, whose Command is a duration such as "30m". It is no work,
	// and is listed only beside some.
	SessionExtension SessionKind = "Extension"
)

// Session is one sign of work in a pod. Its text comes from inside the pod; control characters have
// been removed and its length is limited.
type Session struct {
	Kind SessionKind
	// User and Command are those of the terminal's first process. Command has no arguments.
	User, Command string
	// Terminal is a name such as "pts/0", if the tracker gives one.
	Terminal string
	// Container is the container's name, if the tracker can tell.
	Container string
	// Since is when the session began, by the node's clock, or zero.
	Since time.Time
	// Reason is what a busy probe gave. A new reason alone is not published, since it may tick.
	Reason string
	// Port is set for SessionPortForward and SessionPort.
	Port int
	// LastActive is when an idle session was last active. It is zero for one that is in use, and a new value
	// alone is not published.
	LastActive time.Time
}

// BusyProbe asks an application whether it is in use.
type BusyProbe interface {
	// Busy returns a SessionBusy, or nil if the application has nothing to report. A session with a
	// LastActive is in use only until TTYEndpoints.IdleTimeout after that.
	Busy(context.Context) (*Session, error)
}

// TTYEndpoints says where to ask about one pod.
type TTYEndpoints struct {
	// Sidecar is the address of a holdfast-tracker, or of login-protector's tracker, in the pod.
	Sidecar netip.AddrPort
	// Node is the address of the tracker on the pod's node. It is used if there is no Sidecar, with one
	// request for all of the node's pods.
	Node netip.AddrPort
	// BusyURL, if set, answers {"busy": true, "reason": "..."} and is asked as well as the tracker.
	BusyURL string
	// Busy, if set, is asked in place of BusyURL.
	Busy BusyProbe
	// IdleTimeout is how long a session counts without activity. Zero means for ever.
	IdleTimeout time.Duration
	// Work says what counts, as the annotation holdfast.dev/work does: "terminal,exec,port:8888". Empty means
	// terminals. Held commands and the busy probe always count.
	Work string
}

// TTYConfig configures a TTYWatcher. Topic, List and Locate are required.
type TTYConfig struct {
	// Topic gets a pod whenever its sessions change.
	Topic *bus.Topic[reconcile.Request, *corev1.Pod]
	// List returns the pods to poll. It is called for every sweep, so it should read a cache.
	List func(context.Context) ([]*corev1.Pod, error)
	// Locate is called for every probe. Endpoints that it returns beside an error are still asked. The
	// error makes the pod Unknown, unless they report work or none of the pod's containers is running.
	Locate func(context.Context, *corev1.Pod) (TTYEndpoints, error)
	// NodeTLS is the client configuration for node trackers, which demand a certificate.
	NodeTLS *tls.Config
	// Ignore, if set, leaves out sessions that a tracker cannot tell from work, such as the kubelet's exec probes.
	Ignore func(*corev1.Pod, Session) bool
	// ListIdle makes the value of an Absent pod list its idle sessions. Otherwise that value is empty.
	ListIdle bool
	Tuning   Tuning
}

// TTYWatcher polls the trackers of pods. A pod is Present while someone is working in it.
// Its metrics carry the name "tty".
type TTYWatcher struct {
	*Poller[reconcile.Request, *corev1.Pod, []Session]
}

// NewTTYWatcher returns a watcher to add to a manager.
func NewTTYWatcher(config TTYConfig) (*TTYWatcher, error) {
	prober, err := newTTYProber(config)
	if err != nil {
		return nil, err
	}
	poller, err := NewPoller(Config[reconcile.Request, *corev1.Pod, []Session]{
		Name:   "tty",
		Topic:  config.Topic,
		List:   config.List,
		Probe:  prober.probe,
		Equal:  sameSessions,
		Tuning: config.Tuning,
	})
	if err != nil {
		return nil, err
	}
	return &TTYWatcher{poller}, nil
}

func sameSessions(a, b []Session) bool {
	return slices.EqualFunc(a, b, func(a, b Session) bool {
		a.Reason, a.LastActive = b.Reason, b.LastActive
		return a == b
	})
}
