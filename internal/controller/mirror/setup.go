// Package mirror carries out StateMirrors. One controller starts, stops and reports on each mirror;
// another copies one source object at a time, and tends each mirror's store.
package mirror

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

// workers is shared by all mirrors. One may use half, so that a slow destination holds up no other.
const workers = 16

// task names one source object, or with no name the tending of a mirror's store.
type task struct {
	mirror string
	object
}

// object names a source object by its place in the mirror's list of sources.
type object struct {
	source int
	types.NamespacedName
}

// Mirrors is the feature. Make it before the manager starts, and Setup it once its CRD is there.
type Mirrors struct {
	// Watcher polls the destinations.
	Watcher *watchers.RemoteWatcher

	settings *settings.Store
	kinds    *kinds.Client
	identity *identity.Identity
	// local is the destination of a mirror with no kubeconfig.
	local *rest.Config
	clock clock.PassiveClock

	remotes *bus.Topic[string, string]
	tasks   *bus.Topic[task, task]
	// large admits one large snapshot at a time, which bounds memory.
	large chan struct{}

	runs status.Runs[*run]
}

// New makes no request.
func New(store *settings.Store, anyKind *kinds.Client, id *identity.Identity, local *rest.Config, clock clock.PassiveClock) (m *Mirrors, err error) {
	m = &Mirrors{
		settings: store, kinds: anyKind, identity: id, local: local, clock: clock,
		remotes: bus.NewTopic("mirrors", func(name string) string { return name }),
		tasks:   bus.NewTopic("mirror-sources", func(t task) task { return t }),
		large:   make(chan struct{}, 1),
	}
	m.Watcher, err = watchers.NewRemoteWatcher(watchers.RemoteConfig{
		Topic: m.remotes,
		List: func(context.Context) ([]string, error) {
			return slices.Collect(maps.Keys(m.runs.All())), nil
		},
		Inventory: func(ctx context.Context, name string) (map[string]string, error) {
			if r := m.runs.Get(name); r != nil {
				return r.inventory(ctx)
			}
			return nil, errStopped
		},
		Written: func(name string) map[string]string {
			if r := m.runs.Get(name); r != nil {
				return r.ledger.written()
			}
			return nil
		},
	})
	return m, err
}

// Setup adds both controllers to mgr. The mirrors' watches end with ctx.
func (m *Mirrors) Setup(ctx context.Context, mgr manager.Manager) error {
	recorder := mgr.GetEventRecorder("holdfast")
	mirrors := &mirrorReconciler{Mirrors: m, life: ctx, client: mgr.GetClient(), board: events.NewBoard(recorder, "Mirror")}
	return errors.Join(
		metrics.Registry.Register(collector{mgr.GetClient(), m.clock}),
		builder.ControllerManagedBy(mgr).Named("mirror").WithOptions(requeue.Options(4)).
			For(&v1alpha1.StateMirror{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			WatchesRawSource(bus.MappedSource(m.remotes, "mirror", handler.TypedEnqueueRequestsFromMapFunc(requeue.Named))).
			WatchesRawSource(settings.Source(m.settings, func(ctx context.Context) ([]v1alpha1.StateMirror, error) {
				var list v1alpha1.StateMirrorList
				err := mgr.GetClient().List(ctx, &list)
				return list.Items, err
			})).
			Complete(mirrors),
		builder.TypedControllerManagedBy[task](mgr).Named("mirror-sync").WithOptions(requeue.TypedOptions[task](workers)).
			WithLogConstructor(func(t *task) logr.Logger {
				logger := mgr.GetLogger().WithValues("controller", "mirror-sync")
				if t == nil {
					return logger
				}
				return logger.WithValues("mirror", t.mirror, "namespace", t.Namespace, "name", t.Name)
			}).
			WatchesRawSource(m.tasks.Source("mirror-sync")).
			Complete(&syncReconciler{Mirrors: m, board: events.NewBoard(recorder, "Copy")}),
	)
}
