package updater

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/rollout"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const announceTimeout = 5 * time.Second

// announce tells the people in each pod that plan waits for, once. The record comes first, since a repeat would
// nag and a loss costs nothing: this wait has no deadline. A nil set is one that we do not roll.
func (r *Reconciler) announce(ctx context.Context, set *appsv1.StatefulSet, pods []corev1.Pod, plan rollout.Plan, now time.Time) (err error) {
	for i := range pods {
		pod := &pods[i]
		patch := podstatus.NewPatch(pod)
		awaited := slices.ContainsFunc(plan.Waits, func(w rollout.Wait) bool { return w.Held && w.Pod.UID == pod.UID })
		if set == nil || !rollout.Outdated(set, pod) {
			patch.RemoveCondition(hold.ConditionUpdatePending)
			err = errors.Join(err, patch.Apply(ctx, r.client))
		} else if awaited && podstatus.IsTrue(pod, hold.ConditionHeld) && podstatus.Condition(pod, hold.ConditionUpdatePending) == nil {
			patch.SetCondition(corev1.PodCondition{
				Type: hold.ConditionUpdatePending, Status: corev1.ConditionTrue, Reason: hold.ReasonRolloutWaiting,
				Message: "the pod is replaced when its hold ends", LastTransitionTime: metav1.NewTime(now),
			})
			failure := patch.Apply(ctx, r.client)
			if err = errors.Join(err, failure); failure == nil {
				go r.tellOfUpdate(context.WithoutCancel(ctx), pod) // A tenant's tracker must not hold up a worker.
			}
		}
	}
	return err
}

func (r *Reconciler) tellOfUpdate(ctx context.Context, pod *corev1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	if _, err := r.tell(ctx, pod, trackerapi.Warning{Kind: trackerapi.WarnUpdatePending, RequestedBy: hold.WorkloadOf(pod).String()}); err != nil {
		log.FromContext(ctx).Info("Could not tell a pod's terminals that a rollout waits for it", "pod", pod.Name, "cause", err.Error())
	}
}
