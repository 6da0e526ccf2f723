// Package deletion follows a refused delete, which the webhook has recorded on its pod. It cancels the deadline
// when nothing wants the pod gone any more, and repeats the delete for a sender that would be slow to. It also
// reports held pods that are removed anyway.
package deletion

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/owner"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

const (
	// recheck is how often a held pod's owner is read, which is not watched. slowRecheck is for what is less urgent.
	recheck     = 3 * time.Second
	slowRecheck = 30 * time.Second
	// overdue is how long after its deadline a pod may wait for its turn in a rollout, as long as a Deployment's
	// default progress deadline. The rollout has then stalled, and the pod is held again.
	overdue = 10 * time.Minute
)

// Watcher is the part of the TTY watcher that the reconciler uses.
type Watcher interface {
	Get(*corev1.Pod) hold.Observation
	Refresh(context.Context, *corev1.Pod) hold.Observation
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, pods *podcache.Cache, watcher Watcher, clock clock.PassiveClock) error {
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), cache: pods, watcher: watcher, clock: clock,
		recorder: events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Delete"), watchedSince: sync.OnceValue(clock.Now), wanted: utilcache.NewExpiring(),
	}
	waiting := func(record *podcache.Record) bool { return record.Marked() && waits(record.Pod()) }
	return pods.Watch(builder.ControllerManagedBy(mgr).Named("deletion").WithOptions(requeue.Options(8)), waiting, waiting).
		WatchesRawSource(source.Func(func(ctx context.Context, _ requeue.Queue) error {
			pods.OnPodChange(func(before, after *podcache.Record) {
				if before != nil && after != nil && after.Ending() {
					r.reportLoss(ctx, before.Pod(), after.Pod())
				}
			})
			return nil
		})).
		Complete(r)
}

type reconciler struct {
	client   client.Client
	live     client.Reader
	cache    *podcache.Cache
	watcher  Watcher
	recorder *events.Recorder
	clock    clock.PassiveClock
	// watchedSince is when this process first saw a refused delete.
	watchedSince func() time.Time
	// wanted has the hold.Cause that a ReplicaSet gave a moment ago, by UID. It is the same for all its pods.
	wanted *utilcache.Expiring
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	pod, err := r.cache.EnrolledPod(ctx, req.NamespacedName)
	if err != nil || !waits(pod) {
		return requeue.Result(ctx, err)
	}
	now := r.clock.Now()
	over, wait, err := r.review(ctx, pod, now)
	if err != nil || over == "" {
		return requeue.Result(ctx, err, wait)
	}
	patch := podstatus.NewPatch(pod)
	patch.RemoveCondition(hold.ConditionDelete)
	if err := patch.Apply(ctx, r.client); err != nil {
		return requeue.Result(ctx, err)
	}
	r.recorder.Record(ctx, pod, hold.EventDeleteCancelled(over))
	return requeue.Result(ctx, nil)
}

func waits(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && podstatus.Condition(pod, hold.ConditionDelete) != nil
}

// review returns why no delete waits for pod any more, or else when to look again.
func (r *reconciler) review(ctx context.Context, pod *corev1.Pod, now time.Time) (over string, wait time.Duration, err error) {
	recorded := podstatus.Condition(pod, hold.ConditionDelete)
	if !r.cache.Settings().Get().Features.Holds {
		return "the pod is no longer being held", 0, nil
	}
	if hold.Cause(recorded.Reason).Final() {
		return r.finish(ctx, client.ObjectKeyFromObject(pod), now)
	}
	m, err := r.cache.Membership(ctx, pod)
	if err != nil {
		return "", 0, err
	}
	options := r.cache.Options(pod, m)
	if hold.Cause(recorded.Reason) == hold.CauseDelete {
		at, why := hold.DeleteAbandoned(recorded, options.Holds, r.watchedSince())
		if now.Before(at) {
			return "", at.Sub(now), nil
		}
		return why, 0, nil
	}
	return r.reviewWorkload(ctx, pod, hold.WaitingDeletion(pod, options), now)
}

// reviewWorkload is review for a rollout or a scale-down.
func (r *reconciler) reviewWorkload(ctx context.Context, pod *corev1.Pod, waiting *hold.Drain, now time.Time) (over string, wait time.Duration, err error) {
	if now.Sub(waiting.Deadline) >= overdue {
		return fmt.Sprintf("%s has not removed the pod within %s of its deadline", waiting.Deletion(), duration.Format(overdue)), 0, nil
	}
	if wait = slowRecheck; hold.InUse(pod) {
		wait = recheck
	}
	switch cause, sure, err := r.ownerWants(ctx, pod); {
	case err != nil || !sure:
		return "", wait, err
	case cause == "":
		return fmt.Sprintf("%s no longer needs the pod to go", waiting.Deletion()), 0, nil
	case cause == hold.CauseRollout && hold.WorkloadOf(pod).Kind == hold.KindDeployment && now.Before(waiting.Deadline):
		return "", wait, r.shareDeadline(ctx, pod, hold.Deletion{Cause: cause, By: waiting.RequestedBy}, now, now)
	}
	return "", wait, nil
}

// ownerWants never remembers that a pod is not wanted, which could cancel a deadline that has only just begun.
func (r *reconciler) ownerWants(ctx context.Context, pod *corev1.Pod) (cause hold.Cause, sure bool, err error) {
	if hold.WorkloadOf(pod).Kind != hold.KindDeployment {
		return owner.Wants(ctx, r.live, pod)
	}
	set := metav1.GetControllerOfNoCopy(pod).UID
	if known, found := r.wanted.Get(set); found {
		return known.(hold.Cause), true, nil
	}
	if cause, sure, err = owner.Wants(ctx, r.live, pod); cause != "" && sure {
		r.wanted.Set(set, cause, recheck/3)
	}
	return cause, sure, err
}
