// Package provider reports on each Provider, keeps it while Machines need it, and collects the
// instances that no Machine owns.
package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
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
	"github.com/holdfast-operator/holdfast/internal/machines"
	"github.com/holdfast-operator/holdfast/internal/notice"
	"github.com/holdfast-operator/holdfast/internal/providers"
	"github.com/holdfast-operator/holdfast/internal/resource"
	"github.com/holdfast-operator/holdfast/internal/retry"
	"github.com/holdfast-operator/holdfast/internal/scope"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

const (
	// failingRetry is how often a provider that cannot be listed is tried, so that a mended Secret shows soon.
	failingRetry = 5 * time.Second
	settle       = time.Second
)

// Options is what the controller needs from the rest of the operator.
type Options struct {
	Settings  *settings.Store
	Pool      *providers.Pool
	Instances *watchers.InstanceWatcher
	// Scanner times the orphans, and has the breaker.
	Scanner *watchers.HeartbeatScanner[Orphan]
	// Providers is where both publish a provider's name, and Orphans where Scanner publishes its members.
	Providers *bus.Topic[string, string]
	Orphans   *bus.Topic[Orphan, Orphan]
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, o Options) error {
	r := &reconciler{Options: o, client: mgr.GetClient(), live: mgr.GetAPIReader(), board: notice.NewBoard(mgr.GetEventRecorder("holdfast"), "Provider")}
	counted := predicate.TypedFuncs[*v1alpha1.Machine]{UpdateFunc: func(e event.TypedUpdateEvent[*v1alpha1.Machine]) bool {
		return e.ObjectOld.Status.InstanceID != e.ObjectNew.Status.InstanceID
	}}
	return builder.ControllerManagedBy(mgr).Named("provider").WithOptions(retry.Options(8)).
		For(&v1alpha1.Provider{}).
		WatchesRawSource(bus.MappedSource(o.Providers, "provider", handler.TypedEnqueueRequestsFromMapFunc(retry.Named))).
		WatchesRawSource(bus.MappedSource(o.Orphans, "provider", handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, orphan Orphan) []reconcile.Request {
			return retry.Named(ctx, orphan.Provider)
		}))).
		WatchesRawSource(source.Kind(mgr.GetCache(), &v1alpha1.Machine{}, retry.Debounced(settle, func(m *v1alpha1.Machine) []reconcile.Request {
			if m.Spec.ProviderRef == nil {
				return nil
			}
			return retry.Named(context.Background(), m.ProviderName())
		}), counted)).
		WatchesRawSource(scope.SettingsSource(o.Settings, func(ctx context.Context) ([]v1alpha1.Provider, error) {
			var list v1alpha1.ProviderList
			err := r.client.List(ctx, &list)
			return list.Items, err
		})).
		Complete(r)
}

type reconciler struct {
	Options
	client client.Client
	live   client.Reader
	board  *notice.Board
	// ledgers has a *ledger for each provider's name.
	ledgers sync.Map
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	provider, err := providers.Find(ctx, r.client, req.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	if provider == nil || !r.Settings.Get().Features.Machines {
		r.forget(req)
		return reconcile.Result{}, nil
	}
	users, err := r.users(ctx, provider)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case provider.DeletionTimestamp == nil:
		err = resource.AddFinalizer(ctx, r.client, provider, providers.Finalizer)
	case len(users) == 0:
		return retry.OnError(resource.RemoveFinalizer(ctx, r.client, provider, providers.Finalizer))
	}
	if err != nil {
		return retry.OnError(err)
	}

	l := r.ledger(provider)
	seen := l.look(r.Instances)
	l.enter(seen, r.Settings.Get().Machines.OrphanGracePeriod)
	if err := errors.Join(r.report(ctx, provider, users, seen, l.fleet.Census()), r.collect(ctx, provider, l, seen)); err != nil {
		return retry.OnError(err)
	}
	if seen.Err != nil {
		return reconcile.Result{RequeueAfter: failingRetry}, nil //nolint:nilerr // The condition Ready reports it.
	}
	return reconcile.Result{}, nil
}

// users names the Machines that need the provider. It says that there are none only after counting
// them all at the API server.
func (r *reconciler) users(ctx context.Context, provider *v1alpha1.Provider) ([]string, error) {
	all, err := machines.List(ctx, r.client, client.MatchingFields{machines.ByProvider: provider.Name})
	names := usersIn(all, provider)
	settled := meta.IsStatusConditionFalse(provider.Status.Conditions, v1alpha1.ConditionRequired) && provider.DeletionTimestamp == nil
	if err != nil || len(names) > 0 || settled {
		return names, err
	}
	if all, err = machines.List(ctx, r.live); err != nil {
		return nil, fmt.Errorf("count the Machines: %w", err)
	}
	return usersIn(all, provider), nil
}

// usersIn leaves out a Machine that merely names a provider that is closed to it, or any tenant could
// make a Provider undeletable.
func usersIn(all []v1alpha1.Machine, provider *v1alpha1.Provider) (names []string) {
	for i := range all {
		if m := &all[i]; m.ProviderName() == provider.Name && (provider.Allows(m.Namespace) || m.Status.InstanceID != "") {
			names = append(names, client.ObjectKeyFromObject(m).String())
		}
	}
	slices.Sort(names)
	return names
}

func (r *reconciler) forget(req reconcile.Request) {
	if l, found := r.ledgers.LoadAndDelete(req.Name); found {
		l.(*ledger).fleet.Close()
	}
	r.Pool.Forget(req.Name)
	r.board.Forget(req.NamespacedName)
	forgetMetrics(req.Name)
}
