// Package deadline handles a pod that a drain is waiting for: it warns the pod's terminals, and
// cancels the deadline when the drain is abandoned. The webhook starts the deadline, and hold.Decide
// ends the hold.
package deadline

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

// recheck is how often a waiting drain's node is read. Caching every node for this would cost more.
const recheck = 5 * time.Second

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, pods *podcache.Cache, trackers *trackerclient.Client, clock clock.PassiveClock) error {
	r := &reconciler{
		client: mgr.GetClient(), cache: pods, trackers: trackers, clock: clock,
		recorder: events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Drain"),
	}
	draining := predicate.NewPredicateFuncs(func(obj client.Object) bool {
		pod := obj.(*corev1.Pod)
		return podstatus.Condition(pod, hold.ConditionDrain) != nil || podstatus.Condition(pod, hold.ConditionWarned) != nil
	})
	return builder.ControllerManagedBy(mgr).Named("drain").WithOptions(requeue.Options(16)).
		For(&corev1.Pod{}, builder.WithPredicates(draining)).Complete(r)
}

type reconciler struct {
	client   client.Client
	cache    *podcache.Cache
	trackers *trackerclient.Client
	recorder *events.Recorder
	clock    clock.PassiveClock

	firstDrain atomic.Pointer[time.Time]
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	// The pod is read live, because a cached pod may not show the warning that we have just sent.
	pod, err := r.cache.LivePod(ctx, req.NamespacedName)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	if pod == nil || pod.DeletionTimestamp != nil {
		r.recorder.Forget(req.NamespacedName)
		return requeue.Result(ctx, nil)
	}
	now := r.clock.Now()
	why, abandonAt, err := r.abandoned(ctx, pod, now)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	if why != "" {
		return requeue.Result(ctx, r.cancel(ctx, pod, why))
	}
	warnAt, err := r.warn(ctx, pod, now)
	return requeue.Result(ctx, err, requeue.Until(now, abandonAt, warnAt, now.Add(recheck)))
}

// abandoned says why the drain is over, or else when it will be unless another eviction is tried.
func (r *reconciler) abandoned(ctx context.Context, pod *corev1.Pod, now time.Time) (string, time.Time, error) {
	current := r.cache.Settings().Get()
	drain := podstatus.Condition(pod, hold.ConditionDrain)
	if drain == nil || !current.Features.Holds {
		return "the pod is no longer being held", time.Time{}, nil
	}
	lastAttempt := drain.LastProbeTime.Time
	if first := r.firstDrainAt(now); first.After(lastAttempt) {
		lastAttempt = first
	}
	at := hold.AbandonedAt(lastAttempt, current.Holds)
	if !now.Before(at) {
		return fmt.Sprintf("no eviction was tried for holds.drainAbandonedAfter (%s)", current.Holds.DrainAbandonedAfter), at, nil
	}
	if drain.Reason == hold.ReasonNodeCordoned {
		if cordoned, err := r.cache.Cordoned(ctx, pod); err != nil || !cordoned {
			return "node " + pod.Spec.NodeName + " was uncordoned", at, err
		}
	}
	return "", at, nil
}

// firstDrainAt returns when this process first saw a drain. Earlier attempts may have found no webhook
// to record them, so a drain cannot count as abandoned for any time before then.
func (r *reconciler) firstDrainAt(now time.Time) time.Time {
	r.firstDrain.CompareAndSwap(nil, &now)
	return *r.firstDrain.Load()
}

func (r *reconciler) cancel(ctx context.Context, pod *corev1.Pod, why string) error {
	patch := podstatus.NewPatch(pod)
	patch.RemoveCondition(hold.ConditionDrain)
	patch.RemoveCondition(hold.ConditionWarned)
	patch.RemoveCondition(hold.ConditionRemoval)
	if err := patch.Apply(ctx, r.client); err != nil {
		return err
	}
	r.recorder.Forget(client.ObjectKeyFromObject(pod))
	if podstatus.Condition(pod, hold.ConditionDrain) != nil {
		r.recorder.Record(ctx, pod, hold.EventDrainCancelled(why))
	}
	return nil
}
