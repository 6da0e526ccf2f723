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
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/hold/rollout"
	"github.com/holdfast-operator/holdfast/internal/hold/terminals"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/evict"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/slots"
)

const (
	// refusedRetry is how often a refused eviction is tried again, as kubectl drain does.
	refusedRetry = 5 * time.Second
	// staleRetry is the pause after a live check contradicted the cache or the last poll.
	staleRetry = 500 * time.Millisecond
)

// Watcher is the part of the TTY watcher that the reconciler uses.
type Watcher interface {
	Get(*corev1.Pod) hold.Observation
	Refresh(context.Context, *corev1.Pod) hold.Observation
}

// Reconciler is the StatefulSetUpdater. Its requests name StatefulSets.
type Reconciler struct {
	client   client.Client
	evict    func(context.Context, *corev1.Pod) error
	cache    *podcache.Cache
	watcher  Watcher
	tell     terminals.Tell
	recorder *events.Recorder
	clock    clock.PassiveClock

	// rolling has the key of each set that was seen with outdated pods and has not finished since.
	rolling sync.Map
	// groups has one slot for each group.
	groups *slots.Pool
}

// Reconcile takes at most one step in a set's rollout.
func (r *Reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	set, err := r.cache.Set(ctx, req.NamespacedName)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	pods := r.cache.PodsOf(req.NamespacedName)
	now := r.clock.Now()
	if !r.rolls(set) {
		r.leave(ctx, req, set)
		return requeue.Result(ctx, r.announce(ctx, nil, pods, rollout.Plan{}, now))
	}

	plan, wakeAt, err := r.plan(ctx, set, pods, r.readCached, now)
	if err != nil || plan.Stale {
		return requeue.Result(ctx, err) // A stale set is reconciled again when its status catches up.
	}
	pendingUpdates.WithLabelValues(set.Namespace, set.Name).Set(float64(plan.Outdated))
	if plan.Outdated > 0 {
		r.rolling.Store(req, true)
	}
	wait := requeue.Until(now, wakeAt...)
	switch _, rolling := r.rolling.Load(req); {
	case plan.Done:
		err = r.finish(ctx, req, set, plan)
	case plan.Evict != nil:
		wait, err = r.replace(ctx, set, plan, now)
	case rolling:
		r.recorder.RecordOngoing(ctx, set, waiting(plan)...)
	}
	return requeue.Result(ctx, errors.Join(err, r.announce(ctx, set, pods, plan, now)), wait)
}

func (r *Reconciler) rolls(set *appsv1.StatefulSet) bool {
	return rollout.Rolled(set) && r.cache.Settings().Get().Features.Rollouts
}

// leave drops our state for a set that we do not roll. set is nil if it is gone.
func (r *Reconciler) leave(ctx context.Context, req reconcile.Request, set *appsv1.StatefulSet) {
	pendingUpdates.DeleteLabelValues(req.Namespace, req.Name)
	r.rolling.Delete(req)
	if !bypassesHolds(set) || !r.cache.Settings().Get().Features.Holds {
		r.recorder.Forget(req.NamespacedName)
		return
	}
	r.recorder.RecordOngoing(ctx, set, hold.EventRolloutBypassesHolds(set.Spec.UpdateStrategy.Type))
}

// bypassesHolds reports whether Kubernetes rolls an opted-in set with deletes that nothing guards.
func bypassesHolds(set *appsv1.StatefulSet) bool {
	if set == nil || set.DeletionTimestamp != nil || set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return false
	}
	protection, _ := hold.ProtectionOf(hold.KindStatefulSet, set.Labels) // The enroll controller reports a bad value.
	return protection == hold.ProtectEvictions
}

// plan also returns the times at which the plan may change with no event to say so.
func (r *Reconciler) plan(ctx context.Context, set *appsv1.StatefulSet, pods []corev1.Pod, read readSet, now time.Time) (rollout.Plan, []time.Time, error) {
	var wakeAt []time.Time
	var failure error
	plan := rollout.Next(set, pods, func(pod *corev1.Pod) string {
		facts, err := r.facts(ctx, set, pod, r.lastSeen, now)
		if err != nil {
			failure = err
			return err.Error()
		}
		verdict := hold.Decide(facts)
		wakeAt = append(wakeAt, verdict.Expires)
		switch {
		case verdict.Held, verdict.Unsure && !facts.Seen.Since.IsZero():
			return verdict.Message
		case podstatus.IsTrue(pod, hold.ConditionHeld):
			// The hold is ending, and its budget would still refuse us.
			return podstatus.Condition(pod, hold.ConditionHeld).Message
		}
		return "" // A pod that was never probed is not skipped, since confirm probes it before the eviction.
	}, now)
	plan, err := r.inGroup(ctx, set, plan, read, now)
	if plan.Queued {
		wakeAt = append(wakeAt, now.Add(queuedRetry))
	}
	return plan, append(wakeAt, plan.RecheckAt), errors.Join(failure, err)
}

// facts uses the same copy of set as the plan. A second read might find that the set has just opted
// out, and a pod in use would then look free to evict.
func (r *Reconciler) facts(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod, observe podcache.Observe, now time.Time) (hold.Facts, error) {
	m, err := r.cache.MembershipIn(ctx, pod, set)
	if err != nil {
		return hold.Facts{}, err
	}
	return r.cache.MemberFacts(ctx, pod, m, observe, now)
}

func (r *Reconciler) lastSeen(_ context.Context, pod *corev1.Pod) hold.Observation {
	return r.watcher.Get(pod)
}

// replace evicts the planned pod if confirm agrees. If the pod stays, it returns when to try again.
func (r *Reconciler) replace(ctx context.Context, set *appsv1.StatefulSet, plan rollout.Plan, now time.Time) (time.Duration, error) {
	if group := plan.Options.Group; group != "" {
		// Two sets that checked each other at the same time could each find the other whole.
		release := r.groups.Try(set.Namespace + "/" + group)
		if release == nil {
			return staleRetry, nil
		}
		defer release()
	}
	pod, err := r.confirm(ctx, set, plan.Evict, now)
	if err != nil || pod == nil {
		return staleRetry, err
	}
	err = r.evict(ctx, pod)
	if refused, ok := errors.AsType[*evict.RefusedError](err); ok {
		r.recorder.RecordOngoing(ctx, set, append(waiting(plan), hold.EventEvictionRefused(pod, refused.Why))...)
		return refusedRetry, nil
	}
	if err != nil {
		return 0, err
	}
	r.recorder.RecordOngoing(ctx, set, waiting(plan)...)
	r.recorder.Record(ctx, set, hold.EventEvicted(pod, set.Status.UpdateRevision))
	return 0, nil
}

// confirm plans again from the API server, since the cache may not show our last eviction yet, and
// then probes the pod. It returns the live pod, or nil if it must stay.
func (r *Reconciler) confirm(ctx context.Context, cached *appsv1.StatefulSet, candidate *corev1.Pod, now time.Time) (*corev1.Pod, error) {
	set, pods, err := r.readLive(ctx, cached)
	if err != nil || !r.rolls(set) {
		return nil, err
	}
	plan, _, err := r.plan(ctx, set, pods, r.readLive, now)
	if err != nil || plan.Evict == nil || plan.Evict.UID != candidate.UID {
		return nil, err
	}
	facts, err := r.facts(ctx, set, plan.Evict, r.watcher.Refresh, now)
	if err != nil {
		return nil, err
	}
	if verdict := hold.Decide(facts); verdict.Held || verdict.Unsure {
		return nil, nil
	}
	return plan.Evict, nil
}

// finish advances status.currentRevision, which Kubernetes never does under OnDelete.
func (r *Reconciler) finish(ctx context.Context, req reconcile.Request, set *appsv1.StatefulSet, plan rollout.Plan) error {
	behind := set.Status.CurrentRevision != set.Status.UpdateRevision
	if behind {
		settled := set.DeepCopy()
		settled.Status.CurrentRevision = set.Status.UpdateRevision
		settled.Status.CurrentReplicas = set.Status.UpdatedReplicas
		if err := r.client.Status().Patch(ctx, settled, client.MergeFromWithOptions(set, client.MergeFromWithOptimisticLock{})); err != nil {
			return fmt.Errorf("settle currentRevision: %w", err)
		}
	}
	r.recorder.RecordOngoing(ctx, set, waiting(plan)...)
	if _, rolling := r.rolling.LoadAndDelete(req); rolling || behind {
		r.recorder.Record(ctx, set, hold.EventRolloutComplete(set.Status.UpdateRevision))
	}
	return nil
}

// waiting returns the Events for what is in plan's way, or wrong with its options.
func waiting(plan rollout.Plan) (toRecord []events.Event) {
	if len(plan.Options.Problems) > 0 {
		toRecord = append(toRecord, hold.EventInvalidOptions(plan.Options.Problems))
	}
	for _, wait := range plan.Waits {
		toRecord = append(toRecord, hold.EventRolloutWaiting(wait.Pod, wait.Message))
	}
	return toRecord
}
