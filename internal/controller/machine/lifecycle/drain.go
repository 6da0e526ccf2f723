package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/evict"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/nodedrain"
)

const (
	// drainRetry is how often the Nodes' pods are listed again, which is also how late arrivals are caught.
	drainRetry      = 2 * time.Second
	evictionsAtOnce = 8
)

var noNodes = status.State{True: true, Reason: machine.ReasonNoNodes, Message: "The Machine has no Node"}

// drainer is stage 2 of a termination, which empties the Machine's Nodes.
type drainer struct {
	client   client.Client
	live     client.Reader
	core     rest.Interface
	recorder *events.Recorder
	nodes    nodeClaims
}

func (d drainer) run(ctx context.Context, s *scope) (status.State, error) {
	switch {
	case len(s.nodes) == 0:
		return noNodes, nil
	case s.answer.ending():
		return status.State{True: true, Reason: machine.ReasonInstanceGone, Message: "Nothing runs on the Nodes any more"}, nil
	}
	state, err := d.drain(ctx, s)
	if err != nil {
		state = status.State{Message: err.Error()}
	}
	if !state.True && !s.now.Before(s.deadline) {
		// The deadline also ends a drain that the API server refuses.
		return status.State{True: true, Reason: machine.ReasonDeadlinePassed, Message: "terminationGracePeriod ended the drain. " + state.Message}, nil
	}
	return state, err
}

// drainPass is what one reconcile has read of the Nodes, and the plan that follows.
type drainPass struct {
	nodedrain.Drain
	nodes []string
	plan  nodedrain.Plan
	// protections has, for each pod that has come back and is awaited, the reason why.
	protections map[types.UID]error
}

// drain evicts the pods whose turn it is, and says what is left to wait for.
func (d drainer) drain(ctx context.Context, s *scope) (status.State, error) {
	p, err := d.prepare(ctx, s)
	if err != nil || len(p.nodes) == 0 {
		return noNodes, err
	}
	s.wakeIn(drainRetry)
	d.warnHeld(ctx, p, p.plan.Later)
	if refused := d.evictPods(ctx, s, p); refused != "" {
		return status.State{Reason: machine.ReasonEvictionRefused, Message: refused}, nil
	}
	if left := p.plan.Remaining; len(left) > 0 {
		return status.State{Reason: machine.ReasonWaitingForPods, Message: fmt.Sprintf("Pod %s has not gone yet (%d in all)", client.ObjectKeyFromObject(left[0]), len(left))}, nil
	}
	switch attachment, err := d.awaitedAttachment(ctx, p); {
	case err != nil:
		return status.State{}, err
	case attachment != nil:
		return status.State{Reason: machine.ReasonWaitingForVolumes, Message: fmt.Sprintf("VolumeAttachment %s is still on Node %s", attachment.Name, attachment.Spec.NodeName)}, nil
	case len(p.plan.Staying) > 0:
		return status.State{True: true, Reason: machine.ReasonDrained, Message: fmt.Sprintf(
			"Pod %s goes with its Node (%d in all), and the others have gone", client.ObjectKeyFromObject(p.plan.Staying[0]), len(p.plan.Staying))}, nil
	}
	return status.State{True: true, Reason: machine.ReasonDrained, Message: "The pods have gone, and no volume is left to wait for"}, nil
}

// prepare cordons the Nodes that a live read shows to be the Machine's, plans for their pods, and deletes
// those that the deadline leaves no choice about.
func (d drainer) prepare(ctx context.Context, s *scope) (drainPass, error) {
	p := drainPass{protections: map[types.UID]error{}, Drain: nodedrain.Drain{
		Began: s.m.DeletionTimestamp.Time, Deadline: s.deadline, Now: s.now, Unreachable: map[string]bool{}, FirstEviction: s.memory.firstEviction,
	}}
	var pods []corev1.Pod
	for _, cached := range s.nodes {
		ours := false
		if err := d.nodes.edit(ctx, cached.Name, func(node *corev1.Node) {
			if ours = node.Labels[machine.LabelClaim] == string(s.m.UID); ours {
				nodedrain.Cordon(node)
				p.Unreachable[node.Name] = nodedrain.Unreachable(node)
			}
		}); err != nil {
			return p, err
		}
		if !ours {
			continue
		}
		var list corev1.PodList
		if err := d.live.List(ctx, &list, client.MatchingFields{"spec.nodeName": cached.Name}); err != nil {
			return p, fmt.Errorf("list the pods of Node %s: %w", cached.Name, err)
		}
		p.nodes, pods = append(p.nodes, cached.Name), append(pods, list.Items...)
	}
	for i := range pods {
		if p.CameBack(&pods[i]) {
			p.protections[pods[i].UID] = d.protection(ctx, &pods[i])
		}
	}
	p.plan = p.Next(pods, func(pod *corev1.Pod) bool { return p.protections[pod.UID] != nil })
	s.wakeAt = append(s.wakeAt, p.plan.NextDelete)
	d.deletePods(ctx, s, p)
	return p, nil
}

// deletePods only warns of a failure: a pod that cannot be deleted must not outlast the deadline.
func (d drainer) deletePods(ctx context.Context, s *scope, p drainPass) {
	for _, pod := range p.plan.Delete {
		// The notice also tells our own webhook that the time is up, so that it lets a held pod go.
		noticeErr := d.giveNotice(ctx, pod, p)
		err := d.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}, client.GracePeriodSeconds(p.GraceLeft(pod)))
		switch {
		case err == nil:
			s.memory.noteEviction(pod, s.now)
			d.recorder.Record(ctx, s.m, podDeletedEvent(pod))
		case !podGone(err):
			s.warnings = append(s.warnings, podNotDeletedEvent(pod, errors.Join(err, noticeErr)))
		}
	}
}

// evictPods returns why the first pod that had to stay did, or "".
func (d drainer) evictPods(ctx context.Context, s *scope, p drainPass) (refused string) {
	pods := p.plan.Evict
	failures := make([]error, len(pods))
	var evicting errgroup.Group
	evicting.SetLimit(evictionsAtOnce)
	for i, pod := range pods {
		// A pod that has come back is not evicted again. If it may be held, it gets a real attempt all the
		// same, which is refused as the dry run was, since only that warns its terminals.
		failures[i] = p.protections[pod.UID]
		if _, wasRefused := errors.AsType[*evict.RefusedError](failures[i]); failures[i] != nil && (!wasRefused || !hold.Enrolled(pod)) {
			continue
		}
		evicting.Go(func() error {
			failures[i] = errors.Join(d.giveNotice(ctx, pod, p), evict.Pod(ctx, d.core, pod, nil))
			return nil
		})
	}
	_ = evicting.Wait()
	for i, err := range failures {
		switch {
		case err == nil || podGone(err):
			s.memory.noteEviction(pods[i], s.now)
		case refused == "":
			refused = fmt.Sprintf("Pod %s cannot be evicted: %v", client.ObjectKeyFromObject(pods[i]), err)
		}
	}
	return refused
}
