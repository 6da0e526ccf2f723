// Package provider reports on each Provider, keeps it while it has Machines or orphans, and collects
// the instances that no Machine owns.
package provider

import (
	"context"
	"errors"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

const (
	// failingRetry is how often a provider that cannot be listed is tried, so that a mended Secret shows soon.
	failingRetry = 5 * time.Second
	// debounce gathers the changes of many Machines into one reconcile.
	debounce = time.Second
)

// Options is what the controller needs from the rest of the operator.
type Options struct {
	Settings  *settings.Store
	Pool      *providerpool.Pool
	Instances *watchers.InstanceWatcher
	// Scanner times the orphans, and has the breaker.
	Scanner *watchers.HeartbeatScanner[Orphan]
	// Providers is where both publish a provider's name, and Orphans where Scanner publishes its members.
	Providers *bus.Topic[string, string]
	Orphans   *bus.Topic[Orphan, Orphan]
	Clock     clock.PassiveClock
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, o Options) error {
	r := &reconciler{Options: o, client: mgr.GetClient(), live: mgr.GetAPIReader(), recorder: events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Provider")}
	counted := predicate.TypedFuncs[*v1alpha1.Machine]{UpdateFunc: func(e event.TypedUpdateEvent[*v1alpha1.Machine]) bool {
		return e.ObjectOld.Status.InstanceID != e.ObjectNew.Status.InstanceID
	}}
	return builder.ControllerManagedBy(mgr).Named("provider").WithOptions(requeue.Options(8)).
		For(&v1alpha1.Provider{}).
		WatchesRawSource(bus.MappedSource(o.Providers, "provider", handler.TypedEnqueueRequestsFromMapFunc(requeue.Named))).
		WatchesRawSource(bus.MappedSource(o.Orphans, "provider", handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, orphan Orphan) []reconcile.Request {
			return requeue.Named(ctx, orphan.Provider)
		}))).
		WatchesRawSource(source.Kind(mgr.GetCache(), &v1alpha1.Machine{}, requeue.Debounced(debounce, func(m *v1alpha1.Machine) []reconcile.Request {
			if m.Spec.ProviderRef == nil {
				return nil
			}
			return requeue.Named(context.Background(), m.ProviderName())
		}), counted)).
		WatchesRawSource(settings.Source(o.Settings, func(ctx context.Context) ([]v1alpha1.Provider, error) {
			var list v1alpha1.ProviderList
			err := r.client.List(ctx, &list)
			return list.Items, err
		})).
		Complete(r)
}

type reconciler struct {
	Options
	client   client.Client
	live     client.Reader
	recorder *events.Recorder
	timers   status.Runs[*orphanTimer]
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	provider, err := providerpool.Find(ctx, r.client, req.Name)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	if provider == nil || !r.Settings.Get().Features.Machines {
		r.forget(req)
		return requeue.Result(ctx, nil)
	}
	now, timer, seen := r.Clock.Now(), r.ensureTimer(provider), r.Instances.Get(provider.Name)
	if timer.polledAt.IsZero() || (seen.State == watchers.Unknown && now.Sub(timer.polledAt) >= failingRetry) {
		timer.polledAt = now
		r.Instances.PollNow(provider.Name) // The Provider is new, edited or failing.
	}
	needs, err := r.needs(ctx, provider, seen, now)
	if err == nil && provider.DeletionTimestamp != nil && !required(provider, needs).True {
		// The last listing may be older than the last Machine, whose instance it then took to be owned.
		seen = r.listNow(ctx, provider.Name, now)
		if needs, err = r.needs(ctx, provider, seen, now); err == nil && !required(provider, needs).True {
			return requeue.Result(ctx, status.RemoveFinalizer(ctx, r.client, provider, providerpool.Finalizer))
		}
	}
	if err == nil && provider.DeletionTimestamp == nil {
		err = status.AddFinalizer(ctx, r.client, provider, providerpool.Finalizer)
	}
	if err != nil {
		return requeue.Result(ctx, err)
	}
	if len(needs.users) == 0 && provider.Status.Machines > 0 {
		r.Instances.PollNow(provider.Name) // A deletion or an uninstall often follows, and goes by the counts.
	}

	timer.report(seen, r.Settings.Get().Machines.OrphanGracePeriod)
	err = errors.Join(r.report(ctx, provider, needs, seen, timer.fleet.Census()), r.collect(ctx, provider, timer, seen))
	if seen.Err != nil {
		return requeue.Result(ctx, err, failingRetry)
	}
	return requeue.Result(ctx, err)
}

// listNow has a deadline of its own, since the watcher's may be longer than a reconcile may take.
func (r *reconciler) listNow(ctx context.Context, name string, now time.Time) listing {
	ctx, cancel := context.WithTimeout(ctx, lastListing)
	defer cancel()
	seen := r.Instances.Refresh(ctx, name)
	// Under a rate the provider may never have been asked, so only the failures that the watcher recorded count.
	if ctx.Err() != nil && r.Settings.Get().Watchers.Instance.Rate == 0 {
		seen.Since = now.Add(-lastListing) // The watcher records nothing of a listing that we gave up on.
	}
	return seen
}

func (r *reconciler) forget(req reconcile.Request) {
	r.timers.Stop(req.Name)
	r.Pool.Forget(req.Name)
	r.recorder.Forget(req.NamespacedName)
	forgetMetrics(req.Name)
}
