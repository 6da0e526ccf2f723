package pdb

import (
	"context"
	"errors"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/hold/podwatch"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// Setup adds the controller to mgr. webhooks says whether the operator serves them.
func Setup(ctx context.Context, mgr manager.Manager, pods *podcache.Cache, watcher *podwatch.Watcher, clock clock.PassiveClock, webhooks bool) error {
	r := &Reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), cache: pods, watcher: watcher, clock: clock, webhooks: webhooks,
		recorder: events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Hold"), held: newHeldPods(clock), departed: utilcache.NewExpiring(),
	}
	pods.OnPodChange(r.noteDeparture) // Listeners are called in order, so this precedes the pod's reconcile.
	if err := errors.Join(metrics.Registry.Register(r.held), metrics.Registry.Register(idlePods{pods, clock, mgr.Elected()}), r.pollOnChanges(ctx)); err != nil {
		return err
	}
	b := builder.ControllerManagedBy(mgr).Named("pdb").WithOptions(requeue.Options(16))
	return pods.Watch(b, r.needsFirstPass, func(*podcache.Record) bool { return true }).
		WatchesRawSource(bus.MappedSource(watcher.Topic(), "pdb", inUseFirst(watcher))).
		WatchesRawSource(pods.BudgetSource(budgetHandler{handler.EnqueueRequestsFromMapFunc(r.podsOfBudget)})).
		Complete(r)
}

// needsFirstPass leaves most pods to their first observation, which is due at once and brings them here anyway.
func (r *Reconciler) needsFirstPass(pod *podcache.Record) bool {
	return pod.Marked() || !r.cache.IsProbed(pod) || r.cache.Settings().Get().Watchers.TTY.Rate > 0
}

// podsOfBudget maps our budget to its pod, and anyone else's to the held pods that it overlaps.
func (r *Reconciler) podsOfBudget(_ context.Context, obj client.Object) []reconcile.Request {
	budget := obj.(*policyv1.PodDisruptionBudget)
	if owner := hold.BudgetOwner(budget); owner != nil {
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: budget.Namespace, Name: owner.Name}}}
	}
	return podcache.Requests(r.cache.Records(budget.Namespace), func(record *podcache.Record) bool {
		return r.held.has(record.Key().NamespacedName) && hold.Selects(budget, record.Pod())
	})
}
