// Package deadline handles a pod that has a deadline: it keeps the pod's terminals and application informed, and
// cancels the deadline of a drain that is over. The webhook starts a drain's or a delete's deadline, the PDB reconciler an old
// hold's, and hold.Decide ends the hold.
package deadline

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/apps"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/hold/podwatch"
	"github.com/holdfast-operator/holdfast/internal/hold/terminals"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/slots"
)

// A waiting drain's node is read again this often, with and without a watch to report its changes.
const (
	recheckWatched   = time.Minute
	recheckUnwatched = 5 * time.Second
)

// A tenant's tracker decides how long a warning takes, and how often there is a new terminal to warn.
const (
	workers, workersPerNamespace = 64, 4
	// New sessions are looked at newsBurst times at once for each pod, and then every newsEvery.
	newsBurst = 10
	newsEvery = 15 * time.Second
)

// Setup adds the controller to mgr. lastSeen gives the observations that are announced on topic.
func Setup(
	mgr manager.Manager, pods *podcache.Cache, lastSeen func(*corev1.Pod) hold.Observation,
	topic *podwatch.Topic, tell terminals.Tell, notify apps.Notify, clock clock.PassiveClock,
) error {
	r := &reconciler{
		client: mgr.GetClient(), cache: pods, lastSeen: lastSeen, tell: tell, clock: clock, slots: slots.New(workers, workersPerNamespace),
		recorder: events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Drain"),
		notify:   notify, notifyRecorder: events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Notify"),
	}
	return pods.Watch(builder.ControllerManagedBy(mgr).Named("drain").WithOptions(requeue.Options(workers)), hasDeadline, hasDeadline).
		WatchesRawSource(bus.MappedSource(topic, "drain", handler.TypedFuncs[*podcache.Record, reconcile.Request]{GenericFunc: r.sessionsChanged})).
		Complete(r)
}

type reconciler struct {
	client   client.Client
	cache    *podcache.Cache
	lastSeen func(*corev1.Pod) hold.Observation
	tell     terminals.Tell
	recorder *events.Recorder
	clock    clock.PassiveClock

	notify         apps.Notify
	notifyRecorder *events.Recorder

	firstDrain atomic.Pointer[time.Time]
	slots      *slots.Pool
	told       sync.Map // audience by NamespacedName
	news       sync.Map // *rate.Limiter by NamespacedName
}

func (r *reconciler) sessionsChanged(ctx context.Context, e event.TypedGenericEvent[*podcache.Record], queue requeue.Queue) {
	key := e.Object.Key().NamespacedName
	if record, _ := r.cache.Record(ctx, key); record == nil || !hasDeadline(record) {
		return
	}
	limiter, _ := r.news.LoadOrStore(key, rate.NewLimiter(rate.Every(newsEvery), newsBurst))
	if limiter.(*rate.Limiter).AllowN(r.clock.Now(), 1) {
		queue.Add(reconcile.Request{NamespacedName: key})
	} else {
		queue.AddAfter(reconcile.Request{NamespacedName: key}, newsEvery)
	}
}

var concerns = []corev1.PodConditionType{
	hold.ConditionDrain, hold.ConditionDelete, hold.ConditionMaxHold, hold.ConditionWarned, hold.ConditionNotified, hold.ConditionCancelled,
}

func hasDeadline(record *podcache.Record) bool { return record.Marked() && concerned(record.Pod()) }

func concerned(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return slices.Contains(concerns, c.Type) })
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if cached, err := r.cache.EnrolledPod(ctx, req.NamespacedName); err != nil || cached == nil || !concerned(cached) {
		r.forget(req.NamespacedName)
		return requeue.Result(ctx, err)
	}
	release := r.slots.Try(req.Namespace)
	if release == nil {
		return requeue.Result(ctx, nil, wait.Jitter(100*time.Millisecond, 10))
	}
	defer release()
	// The pod is read live, because a cached pod may not show the warning that we have just sent.
	pod, err := r.cache.LivePod(ctx, req.NamespacedName)
	if err != nil || pod == nil || pod.DeletionTimestamp != nil {
		return requeue.Result(ctx, err)
	}
	return r.reconcile(ctx, pod, r.clock.Now())
}

func (r *reconciler) reconcile(ctx context.Context, pod *corev1.Pod, now time.Time) (reconcile.Result, error) {
	patch := podstatus.NewPatch(pod)
	over, reviewAt, err := r.review(ctx, patch, pod, now)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	if patch.Empty() {
		membership, err := r.cache.Membership(ctx, pod)
		if err != nil {
			return requeue.Result(ctx, err)
		}
		options := r.cache.Options(pod, membership)
		warnAt, warnErr := r.warn(ctx, pod, membership.Managed, options, now)
		notifyAt, notifyErr := r.notifyApp(ctx, pod, options, now)
		return requeue.Result(ctx, errors.Join(warnErr, notifyErr), requeue.Until(now, reviewAt, warnAt, notifyAt))
	}
	// The write brings the pod back here, and the terminals then hear of the new state.
	if err := patch.Apply(ctx, r.client); err != nil {
		return requeue.Result(ctx, err)
	}
	if over != "" {
		r.recorder.Record(ctx, pod, hold.EventDrainCancelled(over))
	}
	return requeue.Result(ctx, nil, time.Second)
}

// review adds to patch what has become of pod's drain. It returns why the drain is over, if it is, and when to look again.
func (r *reconciler) review(ctx context.Context, patch *podstatus.Patch, pod *corev1.Pod, now time.Time) (string, time.Time, error) {
	drain := podstatus.Condition(pod, hold.ConditionDrain)
	if drain == nil {
		return "", expireCancelled(patch, pod, now), nil
	}
	review := hold.DrainReview{Over: "the pod is no longer being held"}
	if current := r.cache.Settings().Get(); current.Features.Holds {
		node, err := r.cache.LiveNode(ctx, pod)
		if err != nil {
			return "", time.Time{}, err
		}
		review = hold.ReviewDrain(pod, node, current.Holds, r.firstDrainAt(now), now)
	}
	if review.Over == "" {
		standing := *drain
		standing.Reason = review.Reason
		patch.SetCondition(standing)
		recheck := recheckUnwatched
		if r.cache.WatchesNodes() {
			recheck = recheckWatched
		}
		return "", now.Add(min(recheck, review.AbandonedAt.Sub(now))), nil
	}
	patch.RemoveCondition(hold.ConditionDrain)
	patch.RemoveCondition(hold.ConditionRemoval)
	if review.Remember {
		patch.SetCondition(hold.CancelledDrain(review.Over, now))
	}
	return review.Over, time.Time{}, nil
}

// expireCancelled forgets a cancelled drain that has not returned in time, or says when that will be.
func expireCancelled(patch *podstatus.Patch, pod *corev1.Pod, now time.Time) time.Time {
	cancelled := podstatus.Condition(pod, hold.ConditionCancelled)
	if cancelled == nil {
		return time.Time{}
	}
	at := cancelled.LastProbeTime.Add(hold.ReturnWindow)
	if !now.Before(at) {
		patch.RemoveCondition(hold.ConditionCancelled)
	}
	return at
}

// firstDrainAt returns when this process first saw a drain.
func (r *reconciler) firstDrainAt(now time.Time) time.Time {
	r.firstDrain.CompareAndSwap(nil, &now)
	return *r.firstDrain.Load()
}

func (r *reconciler) forget(key types.NamespacedName) {
	r.recorder.Forget(key)
	r.notifyRecorder.Forget(key)
	r.told.Delete(key)
	r.news.Delete(key)
}
