// Package health marks Machines whose agent has gone silent or stays unhealthy, and deletes
// them after their grace period, or at once on a termination notice. It owns the condition MarkedForDeletion.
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

const (
	// markedRecheck keeps a mark's message up to date, since no Machine is queued when the breaker opens.
	markedRecheck = 5 * time.Second
	// removeRetry is for a deletion that was put off because the monitor's watch was behind.
	removeRetry = time.Second
)

var reaped = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "holdfast_machines_reaped_total", Help: "Machines deleted because they stayed silent or unhealthy.",
})

// Setup adds the controller to mgr. topic is where the scanner publishes.
func Setup(mgr manager.Manager, store *settings.Store, monitor *fleet.Monitor, topic *bus.Topic[reconcile.Request, reconcile.Request], clock clock.PassiveClock) error {
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), settings: store, monitor: monitor, clock: clock,
		recorder: events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Reap"),
	}
	needsAttention := predicate.NewPredicateFuncs(func(obj client.Object) bool {
		m := obj.(*v1alpha1.Machine)
		return m.Is(agentapi.ConditionMarkedForDeletion) || machine.Notice(m) != nil
	})
	needsAttention.DeleteFunc = nil // The recorder must forget every Machine that goes.
	return builder.ControllerManagedBy(mgr).Named("machine-status").WithOptions(requeue.Options(4)).
		For(&v1alpha1.Machine{}, builder.WithPredicates(needsAttention)).
		WatchesRawSource(topic.Source("machine-status")).
		WatchesRawSource(settings.Source(store, func(ctx context.Context) ([]v1alpha1.Machine, error) { return machine.List(ctx, r.client) })).
		Complete(r)
}

type reconciler struct {
	client   client.Client
	live     client.Reader
	settings *settings.Store
	monitor  *fleet.Monitor
	recorder *events.Recorder
	clock    clock.PassiveClock
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	m := &v1alpha1.Machine{}
	if err := r.client.Get(ctx, req.NamespacedName, m); err != nil || m.DeletionTimestamp != nil || !r.settings.Get().Features.Machines {
		r.recorder.Forget(req.NamespacedName)
		return requeue.Result(ctx, client.IgnoreNotFound(err))
	}
	if noticeMark(m) != nil {
		return requeue.Result(ctx, r.endOnNotice(ctx, req.NamespacedName))
	}
	judgement, now := r.monitor.Judge(req.NamespacedName), r.clock.Now()
	d := decide(m, judgement, now)
	if d.remove {
		return requeue.Result(ctx, r.remove(ctx, req), removeRetry)
	}
	if err := r.writeMark(ctx, m, d, now); err != nil {
		return requeue.Result(ctx, err)
	}
	r.recorder.RecordOngoing(ctx, m, ongoingEvents(m, judgement)...)
	if m.Is(agentapi.ConditionMarkedForDeletion) {
		return requeue.Result(ctx, nil, markedRecheck)
	}
	return requeue.Result(ctx, nil)
}

func (r *reconciler) writeMark(ctx context.Context, m *v1alpha1.Machine, d decision, now time.Time) error {
	if d.mark == nil {
		return nil
	}
	before := m.DeepCopy()
	changed := machine.SetCondition(m, agentapi.ConditionMarkedForDeletion, *d.mark, now)
	m.Status.EarliestDeletion = d.earliest
	if err := status.Write(ctx, r.client, before, m); err != nil {
		return err
	}
	switch {
	case changed:
		r.recorder.Record(ctx, m, markEvent(*d.mark))
	case d.earliest != "" && d.mark.Message != before.Condition(agentapi.ConditionMarkedForDeletion).Message:
		r.recorder.Record(ctx, m, scheduledEvent(*d.mark))
	}
	return nil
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
	judgement := r.monitor.Judge(req.NamespacedName)
	if !decide(m, judgement, r.clock.Now()).remove {
		return nil
	}
	if err := r.deleteExactly(ctx, m); err != nil {
		return err
	}
	reaped.Inc()
	r.recorder.Record(ctx, m, reapedEvent(explain(m, judgement.Verdict)))
	return nil
}

func (r *reconciler) deleteExactly(ctx context.Context, m *v1alpha1.Machine) error {
	if err := r.client.Delete(ctx, m, client.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}); err != nil {
		return fmt.Errorf("delete the Machine: %w", err)
	}
	return nil
}
