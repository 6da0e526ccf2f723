package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

func (h *holder) pod(ctx context.Context, r ref) error {
	c := h.client
	var replaced time.Time
	edited, err := editPod(ctx, c, r.name, h.dry, func(pod *corev1.Pod, viewer podview.Viewer) (string, error) {
		undone, err := prepareHold(pod, viewer, c.Commands())
		if err == nil {
			replaced = h.write(&pod.ObjectMeta)
		}
		return undone, err
	})
	if err != nil {
		return err
	}
	e, outcome, err := h.await(ctx, []*corev1.Pod{edited.Pod}, true, edited.viewer, replaced)
	if err != nil {
		return err
	}
	left := slices.Concat(e.done, e.pending)
	if len(left) == 0 {
		return fmt.Errorf("pod/%s was deleted before its hold began", r.name)
	}
	p := edited.viewer.View(left[0])
	if len(e.done) > 0 && !p.Held && h.dry == dryRunNone && h.until.After(c.Now()) {
		return fmt.Errorf("pod/%s has the annotation %s, but is not held: %s", p.Name, hold.AnnotationHoldUntil, p.Message)
	}
	h.dry.report(h.cmd, r, outcome+edited.outcome)
	if p.Protect != hold.ProtectAll {
		c.Notef("%s", p.Guarded())
	}
	noteParentHold(c, p)
	return nil
}

// prepareHold refuses a pod that cannot be held, and removes a release that would defeat the hold.
func prepareHold(pod *corev1.Pod, viewer podview.Viewer, run apiclient.Commands) (undone string, err error) {
	if releasedForGood(pod) || releasedOnce(pod) {
		undone = ", and its release was undone"
		clearRelease(pod)
	}
	p := viewer.View(pod)
	switch {
	case p.State == podview.Ending:
		return "", fmt.Errorf("pod/%s has finished or is being deleted, so it is too late to hold it", pod.Name)
	case p.State == podview.NotOptedIn || viewer.Options(pod).Released != "":
		return "", fmt.Errorf("pod/%s is not opted in, so it cannot be held: %s\nTo opt in (use =true to guard only against evictions): %s",
			pod.Name, p.Message, labelCommand(run, viewer.LabelTarget(pod), hold.ProtectAll))
	}
	return undone, nil
}

func (h *holder) node(ctx context.Context, r ref) error {
	c := h.client
	var replaced time.Time
	if _, err := annotate(ctx, c, client.ObjectKey{Name: r.name}, h.dry, func(node *corev1.Node) error {
		replaced = h.write(&node.ObjectMeta)
		return nil
	}); err != nil {
		return err
	}
	pods, listed, err := holdablePods(ctx, c, r.name)
	if err != nil {
		return err
	}
	viewer, err := viewerFor(ctx, c, pods)
	if err != nil {
		return err
	}
	// A Node's hold does not undo what the owners of its pods have asked for.
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		released := viewer.Options(pod).Released
		if released != "" {
			c.Notef("pod %s/%s will not be held: %s", pod.Namespace, pod.Name, released)
		}
		return released != ""
	})
	e, outcome, err := h.await(ctx, pods, listed, viewer, replaced)
	if err != nil {
		return err
	}
	held := len(pods)
	for _, pod := range e.done {
		if p := viewer.View(pod); !p.Held && h.dry == dryRunNone && h.until.After(c.Now()) {
			held--
			c.Notef("pod %s/%s is not held: %s", p.Namespace, p.Name, p.Message)
		}
	}
	if listed {
		outcome += ", with " + output.Count(held, "opted-in pod")
	}
	h.dry.report(h.cmd, r, outcome)
	if listed && len(pods) == 0 {
		c.Notef("node/%s has no opted-in pod to hold, so nothing keeps it from being drained", r.name)
	}
	return nil
}

// holdablePods returns the opted-in pods on a node, and whether the user may list them.
func holdablePods(ctx context.Context, c *apiclient.Client, node string) (pods []*corev1.Pod, listed bool, err error) {
	var list corev1.PodList
	if err := c.Read(ctx, &list, apiclient.Query{Fields: "spec.nodeName=" + node}); apierrors.IsForbidden(err) {
		c.Notef("you may not list pods in all namespaces, so the effect on the pods of node/%s was not checked", node)
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	pods = podview.Pointers(list.Items)
	viewer, err := viewerFor(ctx, c, pods)
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		state := viewer.View(pod).State
		return state == podview.NotOptedIn || state == podview.Ending
	}), true, err
}

// await waits for the operator's answer on each pod, and says what was granted. complete is false if there
// may be other pods.
func (h *holder) await(ctx context.Context, pods []*corev1.Pod, complete bool, viewer podview.Viewer, replaced time.Time) (effect, string, error) {
	c := h.client
	e, err := awaitEffect(ctx, c, pods, h.dry, "started the hold", func(pod *corev1.Pod) bool {
		// The latest time that any of the pod's parents asks for is the one that is answered.
		asked := hold.ManualAsked(pod)
		answered := asked.Equal(h.until) || (asked.After(h.until) && !asked.Equal(replaced))
		// A release that was just undone may still be on record. One that stands, under a Node's hold, may stay there.
		current := podstatus.Condition(pod, hold.ConditionHeld) != nil && (viewer.View(pod).State != podview.Released || releasedOnce(pod))
		return (answered && current) || !h.until.After(c.Now())
	})
	if err != nil {
		return e, "", err
	}
	e.noteOutage(c)
	for _, pod := range e.pending {
		if p := viewer.View(pod); p.State == podview.NotEnrolled {
			c.Notef("pod %s/%s is not held yet: %s", p.Namespace, p.Name, p.Message)
		}
	}
	granted := h.until
	for _, pod := range e.done {
		if manual := podstatus.Condition(pod, hold.ConditionManual); manual != nil && manual.Reason == hold.ReasonManualShortened && manual.LastProbeTime.Time.Before(granted) {
			granted = manual.LastProbeTime.Time
		}
	}
	for _, pod := range e.done {
		if p := viewer.View(pod); p.Drain != nil && p.Drain.Deadline.Before(granted) {
			c.Notef("pod %s/%s has a deadline, which ends its hold at %s. %s", p.Namespace, p.Name, hold.Timestamp(p.Drain.Deadline), describeDeadline(p.Drain))
		}
	}
	return e, h.describe(granted, replaced, (complete && len(e.pending) == 0) || h.dry != dryRunNone), nil
}

func (h *holder) describe(granted, replaced time.Time, confirmed bool) string {
	parts := []string{fmt.Sprintf("held until %s (%s)", hold.Timestamp(granted), output.Relative(granted, h.now))}
	if !confirmed {
		parts[0] = "is to be " + parts[0]
	}
	if granted.Before(h.until) {
		parts = append(parts, "not until "+hold.Timestamp(h.until)+" as asked, since the admin's maximum applies (holds.maxHold, or else holds.maxDrainDeadline)")
	}
	if !replaced.IsZero() && !replaced.Equal(h.until) {
		parts = append(parts, "in place of the hold until "+hold.Timestamp(replaced))
	}
	return strings.Join(parts, ", ")
}
