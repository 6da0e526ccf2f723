package watchers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

// With trackerapi.MaxSessions, these bound what one pod can make us remember.
const (
	maxText   = 64
	maxReason = 200
)

type ttyProber struct {
	locate   func(context.Context, *corev1.Pod) (TTYEndpoints, error)
	ignore   func(*corev1.Pod, Session) bool
	listIdle bool
	client   *trackerclient.Client
	nodes    *nodeRequests
}

// trackerReport is what a tracker says about one pod.
type trackerReport struct {
	sessions []trackerapi.Session
	// ignoredWork is set if a tracker answered without looking for more than terminals and held commands.
	ignoredWork bool
}

var errOldTracker = errors.New("the tracker is too old for holdfast.dev/work and sees only terminals; update it")

func (p *ttyProber) probe(ctx context.Context, pod *corev1.Pod) (State, []Session, error) {
	// A finished pod's IP may belong to another pod by now.
	if podstatus.Finished(pod) {
		return Absent, nil, nil
	}
	at, locateErr := p.locate(ctx, pod)
	if locateErr == nil && at.Busy == nil && at.BusyURL == "" && !at.Sidecar.IsValid() && !at.Node.IsValid() {
		locateErr = errors.New("there is nothing to ask about the pod")
	}
	counts, workErr := parseWork(at.Work)
	if pod.Spec.HostNetwork {
		counts = counts.Without(work.PortForward) // Any process of the node may connect to localhost there.
	}
	if pod.Spec.HostPID {
		counts = counts.Without(work.Exec) // The runtime adopts the pod's daemons there, which then look like its execs.
	}
	reported, busy, err := p.ask(ctx, pod, at, counts)
	if reported.ignoredWork && !terminalsWillDo(counts) {
		counts, err = counts.Without(work.Terminal)+","+work.Terminal, cmp.Or(err, errOldTracker)
	}
	err = errors.Join(locateErr, workErr, err)

	found := sessionSorter{pod: pod, counts: counts, idleTimeout: at.IdleTimeout, ignore: p.ignore, now: time.Now()}.sort(reported.sessions, busy)
	switch {
	case len(found.inUse) > 0:
		return Present, found.inUse, nil // One sign of work is enough, even if the other source failed.
	case err != nil && !nothingRuns(pod):
		return Unknown, nil, err
	case p.listIdle:
		return Absent, found.idle, nil
	}
	return Absent, nil, nil
}

// terminalsWillDo reports whether a tracker that knows only terminals can serve a list. It can serve the default,
// which pods get without asking, so that an update of the operator alone leaves them as they were.
func terminalsWillDo(counts work.List) bool {
	return counts == "" || counts == work.None || counts.Has(work.Terminal) && !counts.Has(work.CPU) && len(counts.Ports()) == 0
}

// parseWork reads TTYEndpoints.Work. Beside an error it returns the empty list, which stands for terminals alone.
func parseWork(text string) (work.List, error) {
	if text == "" {
		return "", nil
	}
	list, err := work.Parse(text)
	if err != nil {
		return "", fmt.Errorf("TTYEndpoints.Work: %w", err)
	}
	return list, nil
}

// ask returns what the tracker and the busy probe say. One may have answered although there is an error.
func (p *ttyProber) ask(ctx context.Context, pod *corev1.Pod, at TTYEndpoints, counts work.List) (reported trackerReport, busy *Session, err error) {
	if at.Busy == nil && at.BusyURL == "" {
		reported, err = p.tracked(ctx, pod, at, counts)
		return reported, nil, err
	}
	// The poller drops an answer that comes after its deadline, so a hung source is given up on earlier.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*9/10)
		defer cancel()
	}
	var (
		asking  sync.WaitGroup
		busyErr error
	)
	asking.Go(func() { busy, busyErr = p.busy(ctx, pod, at) })
	reported, err = p.tracked(ctx, pod, at, counts)
	asking.Wait()
	return reported, busy, errors.Join(err, busyErr)
}

func (p *ttyProber) busy(ctx context.Context, pod *corev1.Pod, at TTYEndpoints) (*Session, error) {
	if at.Busy != nil {
		return at.Busy.Busy(ctx)
	}
	busy, reason, err := p.client.For(pod.Namespace).Busy(ctx, at.BusyURL)
	if !busy {
		return nil, err
	}
	return &Session{Reason: reason}, err
}

func (p *ttyProber) tracked(ctx context.Context, pod *corev1.Pod, at TTYEndpoints, counts work.List) (trackerReport, error) {
	switch {
	case at.Sidecar.IsValid():
		status, err := p.client.For(pod.Namespace).Status(ctx, at.Sidecar, counts)
		if err != nil {
			return trackerReport{}, err
		}
		if status.Blind != "" {
			err = errors.New("the tracker is blind: " + plaintext.Line(status.Blind, 2*maxReason))
		}
		if status.Sessions == nil {
			return trackerReport{sessions: legacySessions(status), ignoredWork: true}, err
		}
		return trackerReport{sessions: append(status.Sessions, knownWork(status.Work)...), ignoredWork: !status.LookedForWork}, err
	case at.Node.IsValid():
		return p.nodes.sessions(ctx, at.Node, pod, counts)
	}
	return trackerReport{}, nil
}

// knownWork drops the kinds that a later tracker may list, which must not be taken for terminals.
func knownWork(sessions []trackerapi.Session) []trackerapi.Session {
	return slices.DeleteFunc(slices.Clone(sessions), func(s trackerapi.Session) bool { return sessionKinds[s.Kind] == "" })
}

// legacySessions makes one session for each user of login-protector's tracker. A user's later
// processes come and go with every command typed, and each would be published as a change.
func legacySessions(status trackerapi.Status) []trackerapi.Session {
	var sessions []trackerapi.Session
	for _, process := range status.Processes {
		known := slices.ContainsFunc(sessions, func(s trackerapi.Session) bool { return s.User == process.User })
		if !known && len(sessions) < trackerapi.MaxSessions {
			sessions = append(sessions, trackerapi.Session{User: process.User, Command: process.Command})
		}
	}
	if len(sessions) == 0 && status.Total > 0 {
		return []trackerapi.Session{{}}
	}
	return sessions
}

// nothingRuns reports whether the kubelet says that no container runs, so that nobody can be logged in
// even if the probe failed. A pod that has an IP and no statuses may be running anything.
func nothingRuns(pod *corev1.Pod) bool {
	statuses := podstatus.Containers(pod)
	if len(statuses) == 0 {
		return pod.Status.PodIP == ""
	}
	return !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil || s.Ready })
}
