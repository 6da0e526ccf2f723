// Package health marks Machines whose agent has gone silent or stays unhealthy, and deletes
// them after their grace period. It owns the condition MarkedForDeletion.
package health

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/fleet"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// markedRecheck keeps a mark's message in step with the breaker, which publishes no member.
const markedRecheck = 5 * time.Second

var reaped = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "holdfast_machines_reaped_total", Help: "Machines deleted because they stayed silent or unhealthy.",
})

// Setup adds the MachineStatusReconciler to mgr. topic is where the scanner publishes.
func Setup(mgr manager.Manager, store *settings.Store, monitor *fleet.Monitor, topic *bus.Topic[reconcile.Request, reconcile.Request], clock clock.PassiveClock) error {
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), settings: store, monitor: monitor, clock: clock,
		board: events.NewBoard(mgr.GetEventRecorder("holdfast"), "Reap"),
	}
	marked := predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.(*v1alpha1.Machine).Is(agentapi.ConditionMarkedForDeletion) })
	return builder.ControllerManagedBy(mgr).Named("machine-status").WithOptions(requeue.Options(4)).
		For(&v1alpha1.Machine{}, builder.WithPredicates(marked)).
		WatchesRawSource(topic.Source("machine-status")).
		WatchesRawSource(settings.Source(store, func(ctx context.Context) ([]v1alpha1.Machine, error) { return machine.List(ctx, r.client) })).
		Complete(r)
}

type reconciler struct {
	client   client.Client
	live     client.Reader
	settings *settings.Store
	monitor  *fleet.Monitor
	board    *events.Board
	clock    clock.PassiveClock
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	m := &v1alpha1.Machine{}
	if err := r.client.Get(ctx, req.NamespacedName, m); err != nil || m.DeletionTimestamp != nil || !r.settings.Get().Features.Machines {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	verdict, breakerOpen := r.monitor.Verdict(req.NamespacedName)
	mark, remove := decide(m, verdict, breakerOpen)
	if remove {
		if err := r.remove(ctx, req); err != nil {
			return requeue.Result(ctx, err)
		}
		return reconcile.Result{RequeueAfter: time.Second}, nil // In case the watch was behind.
	}
	if mark == nil {
		return reconcile.Result{}, nil
	}
	before := m.DeepCopy()
	news := machine.SetCondition(m, agentapi.ConditionMarkedForDeletion, *mark, r.clock.Now())
	if err := status.Write(ctx, r.client, before, m); err != nil {
		return requeue.Result(ctx, err)
	}
	if !mark.True {
		if news {
			r.board.Post(ctx, m, events.Notice{Warning: verdict.Err != nil, Reason: mark.Reason, Message: mark.Message})
		}
		return reconcile.Result{}, nil
	}
	if news {
		r.board.Post(ctx, m, events.Notice{Warning: true, Reason: agentapi.ConditionMarkedForDeletion, Message: mark.Message})
	}
	return reconcile.Result{RequeueAfter: markedRecheck}, nil
}

// remove deletes the Machine if it is still due after a live read, and only that very version of it.
func (r *reconciler) remove(ctx context.Context, req reconcile.Request) error {
	m := &v1alpha1.Machine{}
	if err := r.live.Get(ctx, req.NamespacedName, m); err != nil {
		return err
	}
	if !r.monitor.UpToDate(m) {
		return nil
	}
	verdict, breakerOpen := r.monitor.Verdict(req.NamespacedName)
	if _, remove := decide(m, verdict, breakerOpen); !remove {
		return nil
	}
	if err := r.client.Delete(ctx, m, client.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}); err != nil {
		return fmt.Errorf("delete the Machine: %w", err)
	}
	reaped.Inc()
	r.board.Post(ctx, m, events.Notice{Warning: true, Reason: "Reaped", Message: "Deleted, because " + explain(m, verdict)})
	return nil
}
