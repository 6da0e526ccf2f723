package cli

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// ownHold returns the time that pod's own annotation asks for, or zero unless that hold is in force.
func ownHold(pod *corev1.Pod, now time.Time) time.Time {
	asked, _ := hold.ReadManualHold(pod.Annotations) // A bad value holds nothing.
	cutShort := hold.ManualAsked(pod).Equal(asked.Until) && !podstatus.IsTrue(pod, hold.ConditionManual)
	if cutShort || !asked.Until.After(now) {
		return time.Time{}
	}
	return asked.Until
}

func clearHold(meta *metav1.ObjectMeta) {
	delete(meta.Annotations, hold.AnnotationHoldUntil)
	delete(meta.Annotations, hold.AnnotationHoldReason)
}

func (rel *releaser) node(ctx context.Context, r ref) error {
	c := rel.client
	var asked hold.ManualHold
	var outcome string
	if _, err := annotate(ctx, c, client.ObjectKey{Name: r.name}, rel.dry, func(node *corev1.Node) error {
		asked, _ = hold.ReadManualHold(node.Annotations) // A bad value holds nothing, and is removed too.
		if outcome = "was not held by hand"; asked.Until.After(c.Now()) {
			outcome = "released from its hold by hand"
		}
		clearHold(&node.ObjectMeta)
		return nil
	}); err != nil {
		return err
	}
	rel.dry.report(rel.cmd, r, outcome)
	pods, _, err := holdablePods(ctx, c, r.name)
	if err != nil {
		return err
	}
	return rel.confirmEnded(ctx, pods, asked.Until)
}

// confirmEnded waits for the end of the hold by hand that asked for until, and says what else holds pods.
func (rel *releaser) confirmEnded(ctx context.Context, pods []*corev1.Pod, until time.Time) error {
	c := rel.client
	viewer, err := viewerFor(ctx, c, pods)
	if err != nil {
		return err
	}
	e, err := awaitEffect(ctx, c, pods, rel.dry, "ended the hold", func(pod *corev1.Pod) bool {
		// Another object may ask for the very same time, and then nothing changes.
		return !podstatus.IsTrue(pod, hold.ConditionManual) || !hold.ManualAsked(pod).Equal(until) || viewer.Options(pod).Manual.Until.Equal(until)
	})
	if err != nil {
		return err
	}
	run := enforcement{run: c.Commands()}
	for _, pod := range e.done {
		p := viewer.View(pod)
		if !p.Held || rel.dry != dryRunNone {
			continue
		}
		c.Notef("pod/%s is still held (%s); to end that too: %s", p.Name, p.Message, run.releaseOnce(pod))
		noteParentHold(c, p)
	}
	return noteFreeing(ctx, c, e)
}

// noteParentHold says where p's hold by hand comes from, unless that is the pod itself.
func noteParentHold(c *apiclient.Client, p podview.Pod) {
	b := p.ByHand
	if b == nil || b.From.Kind == podview.KindPod || !b.Until.After(c.Now()) {
		return
	}
	var end string
	if b.From.Kind != "" {
		end = "; to end that for all its pods: " + endByHandCommand(c.Commands(), b.From)
	}
	c.Notef("pod/%s has a hold by hand until %s from %s%s", p.Name, hold.Timestamp(b.Until), b.Origin(), end)
}

func endByHandCommand(run apiclient.Commands, from podview.Source) string {
	if from.Kind == podview.KindPod || from.Kind == podview.KindNode {
		return run.Holdfast(from.Args("release")...)
	}
	return run.Kubectl(from.Args("annotate", hold.AnnotationHoldUntil+"-", hold.AnnotationHoldReason+"-")...)
}
