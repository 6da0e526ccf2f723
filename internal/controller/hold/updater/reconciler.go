// Package updater rolls opted-in OnDelete StatefulSets, around the pods that are held.
package updater

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/hold/rollout"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/evict"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

const (
	// refusedRetry is how often a refused eviction is tried again, as kubectl drain does.
	refusedRetry = 5 * time.Second
	// staleRetry is the pause after a live check contradicted the cache or the last poll.
	staleRetry = 500 * time.Millisecond
)

// Watcher is the part of the TTYWatcher that the reconciler uses.
type Watcher interface {
	Get(*corev1.Pod) hold.Observation
	Refresh(context.Context, *corev1.Pod) hold.Observation
}

// Reconciler is the StatefulSetUpdater. Its requests name StatefulSets.
type Reconciler struct {
	client   client.Client
	core     rest.Interface
	scope    *podcache.Scope
	settings *settings.Store
	watcher  Watcher
	board    *events.Board
	clock    clock.PassiveClock

	// rolling has the key of each set that was seen with outdated pods and has not finished since.
	rolling sync.Map
}

// Reconcile takes at most one step in a set's rollout.
func (r *Reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	set, err := r.scope.Set(ctx, req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !r.rolls(set) {
		r.leave(ctx, req, set)
		return reconcile.Result{}, nil
	}
	pods, err := r.scope.PodsOf(ctx, req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}

	now := r.clock.Now()
	plan, wakeAt := r.plan(set, pods, now)
	if plan.Stale {
		return reconcile.Result{}, nil // The set's next status brings us back.
	}
	pendingUpdates.WithLabelValues(set.Namespace, set.Name).Set(float64(plan.Outdated))
	if plan.Outdated > 0 {
		r.rolling.Store(req, true)
	}
	switch {
	case plan.Done:
		return requeue.Result(ctx, r.finish(ctx, req, set))
	case plan.Evict != nil:
		return r.replace(ctx, set, plan)
	}
	if _, rolling := r.rolling.Load(req); rolling {
		r.board.Standing(ctx, set, waiting(plan)...)
	}
	return requeue.Result(ctx, nil, requeue.Until(now, wakeAt...))
}

func (r *Reconciler) rolls(set *appsv1.StatefulSet) bool {
	return optedIn(set) && r.settings.Get().Features.Rollouts && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
}

func optedIn(set *appsv1.StatefulSet) bool {
	if set == nil || set.DeletionTimestamp != nil {
		return false
	}
	on, _ := hold.OptedIn(set) // Enrolment reports a bad value.
	return on
}

// leave drops our state for a set that we do not roll. set is nil if it is gone.
func (r *Reconciler) leave(ctx context.Context, req reconcile.Request, set *appsv1.StatefulSet) {
	pendingUpdates.DeleteLabelValues(req.Namespace, req.Name)
	r.rolling.Delete(req)
	if !optedIn(set) || set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType || !r.settings.Get().Features.Holds {
		r.board.Forget(req.NamespacedName)
		return
	}
	r.board.Standing(ctx, set, events.Notice{Warning: true, Reason: "RolloutBypassesHolds", Message: fmt.Sprintf(
		"With updateStrategy %s, Kubernetes deletes pods without consulting PodDisruptionBudgets, even while they are held. "+
			"Set spec.updateStrategy.type to OnDelete and holdfast will roll them", set.Spec.UpdateStrategy.Type)})
}

// plan also returns the times at which the plan may change with no event to say so.
func (r *Reconciler) plan(set *appsv1.StatefulSet, pods []corev1.Pod, now time.Time) (rollout.Plan, []time.Time) {
	var wakeAt []time.Time
	plan := rollout.Next(set, pods, func(pod *corev1.Pod) string {
		seen := r.watcher.Get(pod)
		verdict := r.decide(set, pod, seen)
		wakeAt = append(wakeAt, verdict.Expires)
		switch {
		case verdict.Held, verdict.Unsure && !seen.Since.IsZero():
			return verdict.Message
		case podstatus.IsTrue(pod, hold.ConditionHeld):
			// The hold is ending, and its budget would still refuse us.
			return podstatus.Condition(pod, hold.ConditionHeld).Message
		}
		return "" // A pod that was never probed keeps its turn, and is probed before it goes.
	}, now)
	return plan, append(wakeAt, plan.RecheckAt)
}

func (r *Reconciler) decide(set *appsv1.StatefulSet, pod *corev1.Pod, seen hold.Observation) hold.Verdict {
	return hold.Decide(hold.Facts{Pod: pod, Options: hold.OptionsFor(pod, set, r.settings.Get()), Seen: seen, Now: r.clock.Now()})
}

// replace evicts the planned pod if a live look agrees.
func (r *Reconciler) replace(ctx context.Context, set *appsv1.StatefulSet, plan rollout.Plan) (reconcile.Result, error) {
	pod, err := r.confirm(ctx, set, plan.Evict)
	if err != nil {
		return reconcile.Result{}, err
	}
	if pod == nil {
		return reconcile.Result{RequeueAfter: staleRetry}, nil
	}
	err = evict.Pod(ctx, r.core, pod, map[string]string{hold.AnnotationRollout: "true"})
	if refused, ok := errors.AsType[*evict.RefusedError](err); ok {
		r.board.Standing(ctx, set, append(waiting(plan), events.Notice{
			Warning: true, Reason: "EvictionRefused", Related: pod, Message: fmt.Sprintf("Pod %s could not be evicted: %s", pod.Name, refused.Why),
		})...)
		return reconcile.Result{RequeueAfter: refusedRetry}, nil
	}
	if err != nil {
		return requeue.Result(ctx, err)
	}
	r.board.Standing(ctx, set, waiting(plan)...)
	r.board.Post(ctx, set, events.Notice{Reason: "Evicted", Related: pod, Message: fmt.Sprintf("Evicted pod %s to update it to revision %s", pod.Name, set.Status.UpdateRevision)})
	return reconcile.Result{}, nil
}

// confirm plans again from the API server, since the cache may not show our last eviction yet, and
// then probes the pod. It returns the live pod, or nil if it must stay.
func (r *Reconciler) confirm(ctx context.Context, cached *appsv1.StatefulSet, candidate *corev1.Pod) (*corev1.Pod, error) {
	set, err := r.scope.LiveSet(ctx, client.ObjectKeyFromObject(cached))
	if err != nil || !r.rolls(set) {
		return nil, err
	}
	pods, err := r.scope.LivePodsOf(ctx, set)
	if err != nil {
		return nil, err
	}
	plan, _ := r.plan(set, pods, r.clock.Now())
	pod := plan.Evict
	if pod == nil || pod.UID != candidate.UID {
		return nil, nil
	}
	if verdict := r.decide(set, pod, r.watcher.Refresh(ctx, pod)); verdict.Held || verdict.Unsure {
		return nil, nil
	}
	return pod, nil
}

// finish settles currentRevision, which Kubernetes leaves behind under OnDelete.
func (r *Reconciler) finish(ctx context.Context, req reconcile.Request, set *appsv1.StatefulSet) error {
	behind := set.Status.CurrentRevision != set.Status.UpdateRevision
	if behind {
		settled := set.DeepCopy()
		settled.Status.CurrentRevision = set.Status.UpdateRevision
		settled.Status.CurrentReplicas = set.Status.UpdatedReplicas
		if err := r.client.Status().Patch(ctx, settled, client.MergeFromWithOptions(set, client.MergeFromWithOptimisticLock{})); err != nil {
			return fmt.Errorf("settle currentRevision: %w", err)
		}
	}
	r.board.Forget(req.NamespacedName)
	if _, rolling := r.rolling.LoadAndDelete(req); rolling || behind {
		r.board.Post(ctx, set, events.Notice{Reason: "RolloutComplete", Message: "All pods run revision " + set.Status.UpdateRevision})
	}
	return nil
}

func waiting(plan rollout.Plan) []events.Notice {
	notices := make([]events.Notice, len(plan.Waits))
	for i, wait := range plan.Waits {
		notices[i] = events.Notice{Reason: "RolloutWaiting", Message: "Waiting: " + wait.Message}
		if wait.Pod != nil {
			notices[i].Related = wait.Pod
		}
	}
	return notices
}
