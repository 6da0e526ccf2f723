package pdb

import (
	"context"
	"fmt"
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
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

// record writes the verdict to the pod and posts what changed. It returns when there will be more
// to write, or zero.
func (r *Reconciler) record(ctx context.Context, f hold.Facts, m hold.Membership, v hold.Verdict) (time.Time, error) {
	patch := podstatus.NewPatch(f.Pod)
	reportAt, toRecord := recordUnreachable(patch, f, v)
	before := podstatus.Condition(f.Pod, hold.ConditionHeld)
	wasHeld := podstatus.IsTrue(f.Pod, hold.ConditionHeld)

	inGrace := f.Now.Before(reportAt) && v.Held == wasHeld
	if (v.Held || before != nil || v.Reason == hold.ReasonReleasedOnce) && !inGrace {
		status := corev1.ConditionFalse
		if v.Held {
			status = corev1.ConditionTrue
		}
		patch.SetCondition(corev1.PodCondition{
			Type: hold.ConditionHeld, Status: status, Reason: v.Reason, Message: v.Message,
			LastTransitionTime: metav1.NewTime(f.Now), LastProbeTime: metav1.NewTime(v.ReleasedUpTo),
		})
	}
	toRecord = append(toRecord, recordLimits(patch, f, v)...)
	hold.SetReport(patch, f.Options, v)
	hold.SetHints(patch, f.Pod, hold.Hints{
		Autoscalers: v.Held && f.Options.AutoscalerHints, DeletionCost: v.Held && f.Options.GuardsDeletes, NodeLeaving: r.cache.NodeLeaving(ctx, f.Pod),
	})
	hold.SetInherited(patch, f.Pod, m)
	hold.SetActivity(patch, f, v)

	held := heldPod{since: f.Now, node: f.Pod.Spec.NodeName, drain: hold.WaitingDrain(f.Pod, f.Options)}
	if held.drain != nil {
		held.drain.Deadline = v.Drain.Deadline
	}
	switch {
	case v.Held && wasHeld:
		held.since = before.LastTransitionTime.Time
	case v.Held:
		toRecord = append(toRecord, hold.EventHeld(v, f.Options))
	case wasHeld:
		toRecord = append(toRecord, hold.EventReleased(v))
	}

	if err := patch.Apply(ctx, r.client); err != nil {
		return time.Time{}, err
	}
	r.held.set(client.ObjectKeyFromObject(f.Pod), v.Held, held)
	for _, n := range toRecord {
		r.recorder.Record(ctx, f.Pod, n)
	}
	return reportAt, nil
}

// recordUnreachable returns when failing probes are worth a write: a tracker that is just starting, or misses
// one poll, is not.
func recordUnreachable(patch *podstatus.Patch, f hold.Facts, v hold.Verdict) (time.Time, []events.Event) {
	if v.UnknownSince.IsZero() {
		patch.RemoveCondition(hold.ConditionUnreachable)
		return time.Time{}, nil
	}
	cause := plaintext.Line(fmt.Sprint(f.Seen.Err), 512)
	if recorded := podstatus.Condition(f.Pod, hold.ConditionUnreachable); recorded != nil {
		if f.Seen.Err == nil || !explainsMore(cause, recorded.Message) {
			return time.Time{}, nil
		}
		updated := *recorded
		updated.Message = cause
		patch.SetCondition(updated)
		return time.Time{}, []events.Event{hold.EventTrackerUnreachable(cause)}
	}
	reportAt := v.UnknownSince.Add(hold.FailureGrace(f.Options.UnknownTimeout))
	if f.Now.Before(reportAt) {
		return reportAt, nil
	}
	patch.SetCondition(corev1.PodCondition{
		Type: hold.ConditionUnreachable, Status: corev1.ConditionTrue, Reason: hold.ReasonProbeFailed,
		Message: cause, LastTransitionTime: metav1.NewTime(apitime.RoundUp(v.UnknownSince)),
	})
	return reportAt, []events.Event{hold.EventTrackerUnreachable(cause)}
}

// explainsMore reports whether a server that could not be reached, as while it started, has now given an answer.
// Any other change of cause is not written, since a tenant's server chooses the words and could go on changing them.
func explainsMore(cause, recorded string) bool {
	return trackerclient.Unreached(recorded) && !trackerclient.Unreached(cause)
}

// recordLimits keeps what lasts for one hold, and removes it when the work ends.
func recordLimits(patch *podstatus.Patch, f hold.Facts, v hold.Verdict) (toRecord []events.Event) {
	if v.ReleaseSpent {
		patch.Annotation(hold.AnnotationRelease, nil)
	}
	if !v.Working {
		patch.RemoveCondition(hold.ConditionCancelled)
	}
	patch.Condition(hold.ConditionManual, v.Manual)
	patch.Condition(hold.ConditionExtended, v.Extended)
	patch.Condition(hold.ConditionMaxHold, v.OverAge)
	if v.OverAge != nil && podstatus.Condition(f.Pod, hold.ConditionMaxHold) == nil {
		toRecord = append(toRecord, hold.EventMaxHoldReached(v))
	}
	if before := podstatus.Condition(f.Pod, hold.ConditionExtended); v.Extended != nil && (before == nil || before.Message != v.Extended.Message) {
		toRecord = append(toRecord, hold.EventExtended(v.Extended))
	}
	return toRecord
}

// warn posts what is wrong with the pod's set-up, each thing once.
func (r *Reconciler) warn(ctx context.Context, f hold.Facts, v hold.Verdict, budgetErr error) error {
	var toRecord []events.Event
	if len(f.Options.Problems) > 0 {
		toRecord = append(toRecord, hold.EventInvalidOptions(f.Options.Problems))
	}
	if shortened := v.Shortened(f.Options); shortened != "" {
		toRecord = append(toRecord, hold.EventInvalidOptions([]string{shortened}))
	}
	if budgetErr != nil && !apierrors.IsConflict(budgetErr) {
		toRecord = append(toRecord, hold.EventBudgetFailed(budgetErr))
	}
	if v.Held && r.usesBudgets(f.Options) {
		others, err := r.cache.ForeignBudgets(ctx, f.Pod.Namespace)
		if err != nil {
			return err
		}
		for i := range others {
			if other := &others[i]; hold.Selects(other, f.Pod) {
				toRecord = append(toRecord, hold.EventOverlappingBudget(other, r.webhooks))
			}
		}
	}
	r.recorder.RecordOngoing(ctx, f.Pod, toRecord...)
	return nil
}

// withdraw removes everything of ours from a pod that has opted out. The label goes last, since it
// is how the pod is found again after a crash.
func (r *Reconciler) withdraw(ctx context.Context, f hold.Facts, budgets []policyv1.PodDisruptionBudget) error {
	pod := f.Pod
	if err := r.deleteBudgets(ctx, budgets); err != nil {
		return err
	}
	patch := podstatus.NewPatch(pod)
	// A drain's or a delete's conditions stay until that is over. Otherwise opting out for a second would restart its deadline.
	hold.Withdraw(patch, pod, hold.Wanted(pod))
	if err := patch.Apply(ctx, r.client); err != nil {
		return err
	}
	if podstatus.IsTrue(pod, hold.ConditionHeld) {
		r.recorder.Record(ctx, pod, hold.EventReleased(hold.Decide(f)))
	}
	r.forget(client.ObjectKeyFromObject(pod))
	return nil
}

func (r *Reconciler) forget(key types.NamespacedName) {
	r.held.set(key, false, heldPod{})
	r.damper.forget(key)
	r.recorder.Forget(key)
}
