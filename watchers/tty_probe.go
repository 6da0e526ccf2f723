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

func newTTYProber(config TTYConfig) (*ttyProber, error) {
	if config.Locate == nil {
		return nil, errors.New("watchers: TTYConfig.Locate is required")
	}
	client := trackerclient.New(config.NodeTLS)
	return &ttyProber{locate: config.Locate, ignore: config.Ignore, listIdle: config.ListIdle, client: client, nodes: newNodeRequests(client)}, nil
}

// ttyPlan is what to ask about one pod.
type ttyPlan struct {
	pod    *corev1.Pod
	at     TTYEndpoints
	counts work.List
	// err says what cannot be asked.
	err error
}

func (p ttyPlan) hasBusyProbe() bool { return p.at.Busy != nil || p.at.BusyURL != "" }
func (p ttyPlan) asksPod() bool      { return p.hasBusyProbe() || p.at.Sidecar.IsValid() }
func (p ttyPlan) asksNodeOnly() bool { return p.at.Node.IsValid() && !p.asksPod() }

func (p *ttyProber) probe(ctx context.Context, pod *corev1.Pod) (State, []Session, error) {
	answer := p.run(ctx, p.plan(ctx, pod))
	return answer.State, answer.Value, answer.Err
}

func (p *ttyProber) plan(ctx context.Context, pod *corev1.Pod) ttyPlan {
	plan := ttyPlan{pod: pod}
	if podstatus.Finished(pod) {
		return plan // Its IP may belong to another pod by now.
	}
	var locateErr, workErr error
	if plan.at, locateErr = p.locate(ctx, pod); locateErr == nil && !plan.asksPod() && !plan.at.Node.IsValid() {
		locateErr = errors.New("there is nothing to ask about the pod")
	}
	plan.counts, workErr = parseWork(plan.at.Work)
	if pod.Spec.HostNetwork {
		plan.counts = plan.counts.Without(work.PortForward) // Any process of the node may connect to localhost there.
	}
	if pod.Spec.HostPID {
		plan.counts = plan.counts.Without(work.Exec) // The runtime adopts the pod's daemons there, which then look like its execs.
	}
	plan.err = errors.Join(locateErr, workErr)
	return plan
}

func (p *ttyProber) run(ctx context.Context, plan ttyPlan) Observation[[]Session] {
	reported, busy, err := p.ask(ctx, plan)
	answer, _ := p.judge(plan, reported, busy, err)
	return answer
}

// judge also reports whether the answer stands for as long as the tracker's report and the pod stay the same.
func (p *ttyProber) judge(plan ttyPlan, reported trackerReport, busy *Session, err error) (answer Observation[[]Session], lasting bool) {
	counts := plan.counts
	if reported.ignoredWork && !terminalsWillDo(counts) {
		counts, err = counts.Without(work.Terminal)+","+work.Terminal, cmp.Or(err, errOldTracker)
	}
	err = errors.Join(plan.err, err)

	found := sessionSorter{pod: plan.pod, counts: counts, idleTimeout: plan.at.IdleTimeout, ignore: p.ignore, now: time.Now()}.sort(reported.sessions, busy)
	switch {
	case len(found.inUse) > 0:
		answer.State, answer.Value = Present, found.inUse // One sign of work is enough, even if the other source failed.
	case err != nil && !nothingRuns(plan.pod):
		answer.Err = err
	case p.listIdle:
		answer.State, answer.Value = Absent, found.idle
	default:
		answer.State = Absent
	}
	return answer, err == nil && !found.ignoredSome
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
func (p *ttyProber) ask(ctx context.Context, plan ttyPlan) (reported trackerReport, busy *Session, err error) {
	pod, at, counts := plan.pod, plan.at, plan.counts
	if !plan.hasBusyProbe() {
		reported, err = p.tracked(ctx, pod, at, counts)
		return reported, nil, err
	}
	ctx, cancel := endEarly(ctx)
	defer cancel()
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
