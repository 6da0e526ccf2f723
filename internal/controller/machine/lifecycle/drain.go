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

// drain takes one step on the Machine's Nodes. Unless evicting, it only deletes the pods that the
// deadline leaves no choice about.
func (t *termination) drain(ctx context.Context, evicting bool) (status.State, error) {
	names, pods, err := t.closeNodes(ctx)
	if err != nil || len(names) == 0 {
		return status.State{True: true, Reason: "NoNodes", Message: "The Machine has no Node"}, err
	}
	plan := nodedrain.Next(pods, t.m.DeletionTimestamp.Time, t.deadline, t.now)
	t.wakeAt = append(t.wakeAt, plan.NextDelete)
	t.deletePods(ctx, plan.Delete)
	if !evicting {
		return status.State{}, nil
	}

	t.wakeIn(drainRetry)
	if refused := t.evictPods(ctx, plan.Evict); refused != "" {
		return status.State{Reason: "EvictionRefused", Message: refused}, nil
	}
	if len(plan.Remaining) > 0 {
		return status.State{Reason: "WaitingForPods", Message: fmt.Sprintf("Pod %s has not gone yet (%d in all)", client.ObjectKeyFromObject(plan.Remaining[0]), len(plan.Remaining))}, nil
	}
	var attachments storagev1.VolumeAttachmentList
	if err := t.live.List(ctx, &attachments); err != nil {
		return status.State{}, fmt.Errorf("list VolumeAttachments: %w", err)
	}
	for _, attachment := range attachments.Items {
		if slices.Contains(names, attachment.Spec.NodeName) {
			return status.State{Reason: "WaitingForVolumes", Message: fmt.Sprintf("VolumeAttachment %s is still on Node %s", attachment.Name, attachment.Spec.NodeName)}, nil
		}
	}
	return status.State{True: true, Reason: "Drained", Message: "The pods have gone and the volumes are detached"}, nil
}

// closeNodes taints the Nodes that are really the Machine's, and returns their names and pods.
func (t *termination) closeNodes(ctx context.Context) (names []string, pods []corev1.Pod, err error) {
	for _, cached := range t.nodes {
		ours := false
		if err := t.editNode(ctx, cached.Name, func(node *corev1.Node) {
			ours = node.Labels[machine.LabelClaim] == string(t.m.UID)
			if ours && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&nodedrain.Taint) }) {
				node.Spec.Taints = append(node.Spec.Taints, nodedrain.Taint)
			}
		}); err != nil {
			return nil, nil, err
		}
		if !ours {
			continue
		}
		var list corev1.PodList
		if err := t.live.List(ctx, &list, client.MatchingFields{"spec.nodeName": cached.Name}); err != nil {
			return nil, nil, fmt.Errorf("list the pods of Node %s: %w", cached.Name, err)
		}
		names, pods = append(names, cached.Name), append(pods, list.Items...)
	}
	return names, pods, nil
}

// deletePods only warns of a failure: a pod that cannot be deleted must not outlast the deadline.
func (t *termination) deletePods(ctx context.Context, pods []*corev1.Pod) {
	for _, pod := range pods {
		err := t.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}, client.GracePeriodSeconds(nodedrain.GraceLeft(pod, t.deadline, t.now)))
		name := client.ObjectKeyFromObject(pod)
		switch {
		case err == nil:
			t.board.Post(ctx, t.m, events.Notice{Warning: true, Reason: "PodDeleted", Related: pod,
				Message: fmt.Sprintf("Deleted pod %s without eviction, so that it can stop before terminationGracePeriod ends", name)})
		case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
			t.warnings = append(t.warnings, events.Notice{Warning: true, Reason: "PodNotDeleted", Related: pod, Message: fmt.Sprintf("Could not delete pod %s: %v", name, err)})
		}
	}
}

// evictPods returns why the first pod that had to stay did, or "".
func (t *termination) evictPods(ctx context.Context, pods []*corev1.Pod) string {
	failures := make([]error, len(pods))
	var evicting errgroup.Group
	evicting.SetLimit(evictionsAtOnce)
	for i, pod := range pods {
		evicting.Go(func() error {
			failures[i] = errors.Join(t.giveNotice(ctx, pod), evict.Pod(ctx, t.core, pod, nil))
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
func (t *termination) giveNotice(ctx context.Context, pod *corev1.Pod) error {
	if !hold.Enrolled(pod) {
		return nil
	}
	at := metav1.NewTime(nodedrain.DeleteAt(pod, t.deadline))
	patch := podstatus.NewPatch(pod).Unlocked()
	patch.SetCondition(corev1.PodCondition{
		Type: hold.ConditionRemoval, Status: corev1.ConditionTrue, Reason: "MachineTerminating", LastProbeTime: at, LastTransitionTime: metav1.NewTime(t.now),
		Message: "The pod's Node is terminating, and the pod is deleted at " + hold.Timestamp(at.Time),
	})
	return patch.Apply(ctx, t.client)
}
