package watchers

import (
	"context"
	"errors"
	"net/http"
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
	// SessionBusy is the pod's own word, through its busy probe.
	SessionBusy SessionKind = "Busy"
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
}

// TTYEndpoints says where to ask about one pod.
type TTYEndpoints struct {
	// Sidecar is the address of a holdfast-tracker, or of login-protector's tracker, in the pod.
	Sidecar netip.AddrPort
}

// TTYConfig configures a TTYWatcher. Topic, List and Locate are required.
type TTYConfig struct {
	// Topic gets a pod whenever its sessions change.
	Topic *bus.Topic[reconcile.Request, *corev1.Pod]
	// List returns the pods to poll. It is called for every sweep, so it should read a cache.
	List func(context.Context) ([]*corev1.Pod, error)
	// Locate is called for every probe. An error makes the pod Unknown.
	Locate func(context.Context, *corev1.Pod) (TTYEndpoints, error)
	Tuning Tuning
}

// TTYWatcher polls the trackers of pods. A pod is Present while someone is working in it.
// Its metrics carry the name "tty".
type TTYWatcher struct {
	*Poller[reconcile.Request, *corev1.Pod, []Session]
}

// NewTTYWatcher returns a watcher to add to a manager.
func NewTTYWatcher(config TTYConfig) (*TTYWatcher, error) {
	if config.Locate == nil {
		return nil, errors.New("watchers: TTYConfig.Locate is required")
	}
	prober := &ttyProber{locate: config.Locate, client: newTrackerClient()}
	poller, err := NewPoller(Config[reconcile.Request, *corev1.Pod, []Session]{
		Name:   "tty",
		Topic:  config.Topic,
		List:   config.List,
		Probe:  prober.probe,
		Equal:  slices.Equal[[]Session],
		Tuning: config.Tuning,
	})
	if err != nil {
		return nil, err
	}
	return &TTYWatcher{poller}, nil
}

type ttyProber struct {
	locate func(context.Context, *corev1.Pod) (TTYEndpoints, error)
	client *http.Client
}

func (p *ttyProber) probe(ctx context.Context, pod *corev1.Pod) (State, []Session, error) {
	// A finished pod's IP may belong to another pod by now.
	if pod.Status.PodIP == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return Absent, nil, nil
	}
	sessions, err := p.sessions(ctx, pod)
	switch {
	case err != nil && nothingRuns(pod):
		// The tracker is down with everything else, and nobody can be logged in to nothing.
		return Absent, nil, nil
	case err != nil:
		return Unknown, nil, err
	case len(sessions) > 0:
		return Present, sessions, nil
	}
	return Absent, nil, nil
}

func (p *ttyProber) sessions(ctx context.Context, pod *corev1.Pod) ([]Session, error) {
	endpoints, err := p.locate(ctx, pod)
	if err != nil {
		return nil, err
	}
	return askSidecar(ctx, p.client, endpoints.Sidecar)
}

// nothingRuns is true only on the kubelet's word: a pod with no statuses may be running anything.
func nothingRuns(pod *corev1.Pod) bool {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
	return len(statuses) > 0 && !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool {
		return s.State.Running != nil || s.Ready
	})
}
