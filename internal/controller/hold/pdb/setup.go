package pdb

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// Setup adds the controller to mgr. topic is where watcher publishes, and webhooks says whether the operator serves them.
func Setup(mgr manager.Manager, pods *podcache.Cache, watcher Watcher, topic *bus.Topic[reconcile.Request, *corev1.Pod], clock clock.PassiveClock, webhooks bool) error {
	r := &Reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), cache: pods, watcher: watcher, clock: clock, webhooks: webhooks,
		recorder: events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Hold"), held: newHeldPods(clock),
	}
	if err := errors.Join(metrics.Registry.Register(r.held), metrics.Registry.Register(idlePods{pods, clock, mgr.Elected()})); err != nil {
		return err
	}
	return pods.WatchParents(builder.ControllerManagedBy(mgr).Named("pdb").WithOptions(requeue.Options(16))).
		For(&corev1.Pod{}).
		WatchesRawSource(source.Kind(mgr.GetCache(), &corev1.Pod{}, handler.TypedFuncs[*corev1.Pod, reconcile.Request]{UpdateFunc: r.pollOnChange})).
		WatchesRawSource(topic.Source("pdb")).
		Watches(&policyv1.PodDisruptionBudget{}, budgetHandler{handler.EnqueueRequestsFromMapFunc(r.podsOfBudget)}).
		Complete(r)
}

// podsOfBudget maps our budget to its pod, and anyone else's to the held pods that it overlaps.
func (r *Reconciler) podsOfBudget(ctx context.Context, obj client.Object) []reconcile.Request {
	budget := obj.(*policyv1.PodDisruptionBudget)
	if owner := hold.BudgetOwner(budget); owner != nil {
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: budget.Namespace, Name: owner.Name}}}
	}
	pods, err := r.cache.Pods(ctx, budget.Namespace)
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not find the pods of a budget")
	}
	return requeue.Requests(slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return !r.held.has(client.ObjectKeyFromObject(&pod)) || !hold.Selects(budget, &pod)
	}))
}
