package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/evict"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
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

// drain evicts the pods whose turn it is, and says what is left to wait for.
func (d drainer) drain(ctx context.Context, s *scope) (status.State, error) {
	names, plan, err := d.prepare(ctx, s)
	if err != nil || len(names) == 0 {
		return noNodes, err
	}
	s.wakeIn(drainRetry)
	if refused := d.evictPods(ctx, s, plan.Evict); refused != "" {
		return status.State{Reason: machine.ReasonEvictionRefused, Message: refused}, nil
	}
	if len(plan.Remaining) > 0 {
		return status.State{Reason: machine.ReasonWaitingForPods, Message: fmt.Sprintf("Pod %s has not gone yet (%d in all)", client.ObjectKeyFromObject(plan.Remaining[0]), len(plan.Remaining))}, nil
	}
	var attachments storagev1.VolumeAttachmentList
	if err := d.live.List(ctx, &attachments); err != nil {
		return status.State{}, fmt.Errorf("list VolumeAttachments: %w", err)
	}
	for _, attachment := range attachments.Items {
		if slices.Contains(names, attachment.Spec.NodeName) {
			return status.State{Reason: machine.ReasonWaitingForVolumes, Message: fmt.Sprintf("VolumeAttachment %s is still on Node %s", attachment.Name, attachment.Spec.NodeName)}, nil
		}
	}
	return status.State{True: true, Reason: machine.ReasonDrained, Message: "The pods have gone and the volumes are detached"}, nil
}

// prepare taints the Nodes that a live read shows to be the Machine's, and deletes the pods that the
// deadline leaves no choice about. It returns the names of those Nodes, and the plan for their pods.
func (d drainer) prepare(ctx context.Context, s *scope) (names []string, plan nodedrain.Plan, err error) {
	var pods []corev1.Pod
	for _, cached := range s.nodes {
		ours := false
		if err := d.nodes.edit(ctx, cached.Name, func(node *corev1.Node) {
			ours = node.Labels[machine.LabelClaim] == string(s.m.UID)
			if ours && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&nodedrain.Taint) }) {
				node.Spec.Taints = append(node.Spec.Taints, nodedrain.Taint)
			}
		}); err != nil {
			return nil, plan, err
		}
		if !ours {
			continue
		}
		var list corev1.PodList
		if err := d.live.List(ctx, &list, client.MatchingFields{"spec.nodeName": cached.Name}); err != nil {
			return nil, plan, fmt.Errorf("list the pods of Node %s: %w", cached.Name, err)
		}
		names, pods = append(names, cached.Name), append(pods, list.Items...)
	}
	plan = nodedrain.Next(pods, s.m.DeletionTimestamp.Time, s.deadline, s.now)
	s.wakeAt = append(s.wakeAt, plan.NextDelete)
	d.deletePods(ctx, s, plan.Delete)
	return names, plan, nil
}

// deletePods only warns of a failure: a pod that cannot be deleted must not outlast the deadline.
func (d drainer) deletePods(ctx context.Context, s *scope, pods []*corev1.Pod) {
	for _, pod := range pods {
		err := d.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}, client.GracePeriodSeconds(nodedrain.GraceLeft(pod, s.deadline, s.now)))
		switch {
		case err == nil:
			d.recorder.Record(ctx, s.m, podDeletedEvent(pod))
		case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
			s.warnings = append(s.warnings, podNotDeletedEvent(pod, err))
		}
	}
}

// evictPods returns why the first pod that had to stay did, or "".
func (d drainer) evictPods(ctx context.Context, s *scope, pods []*corev1.Pod) string {
	failures := make([]error, len(pods))
	var evicting errgroup.Group
	evicting.SetLimit(evictionsAtOnce)
	for i, pod := range pods {
		evicting.Go(func() error {
			failures[i] = errors.Join(d.giveNotice(ctx, s, pod), evict.Pod(ctx, d.core, pod, nil))
			return nil
		})
	}
	_ = evicting.Wait()
	for i, err := range failures {
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return fmt.Sprintf("Pod %s cannot be evicted: %v", client.ObjectKeyFromObject(pods[i]), err)
		}
	}
	return ""
}

// giveNotice tells an opted-in pod when it will be deleted regardless, so that its terminals are
// warned of that time and not of a later drain deadline.
func (d drainer) giveNotice(ctx context.Context, s *scope, pod *corev1.Pod) error {
	if !hold.Enrolled(pod) {
		return nil
	}
	at := metav1.NewTime(nodedrain.DeleteAt(pod, s.deadline))
	patch := podstatus.NewPatch(pod).Unlocked()
	patch.SetCondition(corev1.PodCondition{
		Type: hold.ConditionRemoval, Status: corev1.ConditionTrue, Reason: machine.ReasonMachineTerminating, LastProbeTime: at, LastTransitionTime: metav1.NewTime(s.now),
		Message: "The pod's Node is terminating, and the pod is deleted at " + hold.Timestamp(at.Time),
	})
	return patch.Apply(ctx, d.client)
}
