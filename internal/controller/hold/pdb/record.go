package pdb

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

// record writes the verdict to the pod and posts what changed. It returns when there will be more
// to write, or zero.
func (r *Reconciler) record(ctx context.Context, f hold.Facts, v hold.Verdict) (time.Time, error) {
	patch := podstatus.NewPatch(f.Pod)
	before := podstatus.Condition(f.Pod, hold.ConditionHeld)
	wasHeld := podstatus.IsTrue(f.Pod, hold.ConditionHeld)

	var reportAt time.Time
	var news []events.Notice
	switch {
	case v.UnknownSince.IsZero():
		patch.RemoveCondition(hold.ConditionUnreachable)
	case podstatus.Condition(f.Pod, hold.ConditionUnreachable) == nil:
		// A tracker that is just starting, or misses one poll, is not worth a write.
		reportAt = v.UnknownSince.Add(hold.BlipTolerance(f.Options.UnknownTimeout))
		if !f.Now.Before(reportAt) {
			cause := plaintext.Line(fmt.Sprint(f.Seen.Err), 512)
			patch.SetCondition(corev1.PodCondition{
				Type: hold.ConditionUnreachable, Status: corev1.ConditionTrue, Reason: "ProbeFailed",
				Message: cause, LastTransitionTime: metav1.NewTime(apitime.RoundUp(v.UnknownSince)),
			})
			news = append(news, events.Notice{Warning: true, Reason: "TrackerUnreachable", Message: "Cannot tell whether the pod is in use: " + cause})
		}
	}
	blip := f.Now.Before(reportAt) && v.Held == wasHeld
	if (v.Held || before != nil) && !blip {
		status := corev1.ConditionFalse
		if v.Held {
			status = corev1.ConditionTrue
		}
		patch.SetCondition(corev1.PodCondition{
			Type: hold.ConditionHeld, Status: status, Reason: v.Reason, Message: v.Message, LastTransitionTime: metav1.NewTime(f.Now),
		})
	}
	hold.SetReport(patch, f.Options, v)
	hold.SetHints(patch, f.Pod, v.Held && f.Options.AutoscalerHints)

	since := f.Now
	switch {
	case v.Held && wasHeld:
		since = before.LastTransitionTime.Time
	case v.Held:
		news = append(news, events.Notice{Reason: "Held", Message: "Evictions are refused, " + v.Message})
	case wasHeld:
		news = append(news, events.Notice{Warning: v.Reason == hold.ReasonUnknownTimeout || v.Reason == hold.ReasonDeadline, Reason: "Released", Message: "The hold has ended: " + v.Message})
	}

	if err := patch.Apply(ctx, r.client); err != nil {
		return time.Time{}, err
	}
	r.held.set(client.ObjectKeyFromObject(f.Pod), v.Held, since)
	for _, n := range news {
		r.board.Post(ctx, f.Pod, n)
	}
	return reportAt, nil
}

// warn posts what is wrong with the pod's set-up, each thing once.
func (r *Reconciler) warn(ctx context.Context, f hold.Facts, v hold.Verdict, budgetErr error) error {
	var notices []events.Notice
	if len(f.Options.Problems) > 0 {
		notices = append(notices, events.Notice{Warning: true, Reason: "InvalidOptions", Message: strings.Join(f.Options.Problems, "; ")})
	}
	if budgetErr != nil && !apierrors.IsConflict(budgetErr) {
		notices = append(notices, events.Notice{Warning: true, Reason: "BudgetFailed", Message: "The pod is in use, but no budget protects it: " + budgetErr.Error()})
	}
	if v.Held && r.usesBudgets(f.Options) {
		others, err := r.scope.ForeignBudgets(ctx, f.Pod.Namespace)
		if err != nil {
			return err
		}
		for i := range others {
			if other := &others[i]; hold.Selects(other, f.Pod) {
				notices = append(notices, events.Notice{Warning: !r.webhooks, Reason: "OverlappingBudget", Related: other, Message: fmt.Sprintf(
					"PodDisruptionBudget %s also selects this pod. Whenever holdfast's webhook does not answer first, evictions get HTTP 500, which aborts kubectl drain", other.Name)})
			}
		}
	}
	r.board.Standing(ctx, f.Pod, notices...)
	return nil
}

// withdraw removes everything of ours from a pod that has opted out. The label goes last, since it
// is how the pod is found again after a crash.
func (r *Reconciler) withdraw(ctx context.Context, pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) error {
	if err := r.deleteBudgets(ctx, budgets); err != nil {
		return err
	}
	patch := podstatus.NewPatch(pod)
	// A drain's record stays until the drain is over. Otherwise opting out for a second would restart its deadline.
	hold.Withdraw(patch, pod, podstatus.Condition(pod, hold.ConditionDrain) != nil)
	if err := patch.Apply(ctx, r.client); err != nil {
		return err
	}
	if podstatus.IsTrue(pod, hold.ConditionHeld) {
		r.board.Post(ctx, pod, events.Notice{Reason: "Released", Message: "The hold has ended: the pod is no longer opted in"})
	}
	r.forget(client.ObjectKeyFromObject(pod))
	return nil
}

func (r *Reconciler) forget(key types.NamespacedName) {
	r.held.set(key, false, time.Time{})
	r.board.Forget(key)
}
