// Package deadline looks after a pod that a drain is waiting for: it warns the pod's terminals, and
// cancels the deadline when the drain is abandoned. The webhook starts the deadline, and hold.Decide
// ends the hold.
package deadline

import (
	"context"
	"fmt"
	"sync"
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
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

// recheck is how often a waiting drain's node is read. Caching every node for this would cost more.
const recheck = 5 * time.Second

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, s *podcache.Scope, store *settings.Store, trackers *trackerclient.Client, clock clock.PassiveClock) error {
	r := &reconciler{
		client: mgr.GetClient(), scope: s, settings: store, trackers: trackers, clock: clock,
		board:      events.NewBoard(mgr.GetEventRecorder("holdfast"), "Drain"),
		firstHeard: sync.OnceValue(clock.Now),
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
	scope    *podcache.Scope
	settings *settings.Store
	trackers *trackerclient.Client
	board    *events.Board
	clock    clock.PassiveClock
	// firstHeard is when this process first saw a drain. Attempts before then may have found no
	// webhook to record them, so their absence proves nothing.
	firstHeard func() time.Time
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	// Live, because a cached pod may not show the warning that we have just sent.
	pod, err := r.scope.LivePod(ctx, req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	if pod == nil || pod.DeletionTimestamp != nil {
		r.board.Forget(req.NamespacedName)
		return reconcile.Result{}, nil
	}
	now := r.clock.Now()
	why, abandonAt, err := r.abandoned(ctx, pod, now)
	if err != nil {
		return reconcile.Result{}, err
	}
	if why != "" {
		return requeue.Result(ctx, r.cancel(ctx, pod, why))
	}
	warnAt, err := r.warn(ctx, pod, now)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	return requeue.Result(ctx, nil, requeue.Until(now, abandonAt, warnAt, now.Add(recheck)))
}

// abandoned says why the drain is over, or else when it will be if nothing more is heard of it.
func (r *reconciler) abandoned(ctx context.Context, pod *corev1.Pod, now time.Time) (string, time.Time, error) {
	current := r.settings.Get()
	drain := podstatus.Condition(pod, hold.ConditionDrain)
	if drain == nil || !current.Features.Holds {
		return "the pod is no longer being held", time.Time{}, nil
	}
	heard := drain.LastProbeTime.Time
	if first := r.firstHeard(); first.After(heard) {
		heard = first
	}
	at := hold.AbandonedAt(heard, current.Holds)
	if !now.Before(at) {
		return fmt.Sprintf("no eviction was tried for holds.drainAbandonedAfter (%s)", current.Holds.DrainAbandonedAfter), at, nil
	}
	if drain.Reason == hold.ReasonNodeCordoned {
		if cordoned, err := r.scope.Cordoned(ctx, pod); err != nil || !cordoned {
			return "node " + pod.Spec.NodeName + " was uncordoned", at, err
		}
	}
	return "", at, nil
}

func (r *reconciler) cancel(ctx context.Context, pod *corev1.Pod, why string) error {
	patch := podstatus.NewPatch(pod)
	patch.RemoveCondition(hold.ConditionDrain)
	patch.RemoveCondition(hold.ConditionWarned)
	patch.RemoveCondition(hold.ConditionRemoval)
	if err := patch.Apply(ctx, r.client); err != nil {
		return err
	}
	r.board.Forget(client.ObjectKeyFromObject(pod))
	if podstatus.Condition(pod, hold.ConditionDrain) != nil {
		r.board.Post(ctx, pod, events.Notice{Reason: "DrainCancelled", Message: "The drain deadline is cancelled: " + why})
	}
	return nil
}
