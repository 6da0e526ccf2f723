// Package mirror carries out StateMirrors, with two controllers. "mirror" starts a run for each version of
// a mirror's spec and writes its status. "mirror-sync" does the tasks of all runs: it copies one source
// object, or cleans up one mirror's store.
package mirror

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-logr/logr"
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

// Mirrors is what the two controllers share. Make it before the manager starts, and Setup it once its CRD is there.
type Mirrors struct {
	// Watcher polls the destinations.
	Watcher *watchers.RemoteWatcher

	settings *settings.Store
	kinds    *kinds.Client
	identity *identity.Identity
	local    *rest.Config
	clock    clock.PassiveClock
	mirrors  *bus.Topic[string, string]
	tasks    *bus.Topic[task, task]
	runs     status.Runs[*run]
}

// New makes no request. local is the destination of a mirror that names no kubeconfig.
func New(store *settings.Store, anyKind *kinds.Client, id *identity.Identity, local *rest.Config, clock clock.PassiveClock) (m *Mirrors, err error) {
	m = &Mirrors{
		settings: store, kinds: anyKind, identity: id, local: local, clock: clock,
		mirrors: bus.NewTopic("mirrors", func(name string) string { return name }),
		tasks:   bus.NewTopic("mirror-sources", func(t task) task { return t }),
	}
	m.Watcher, err = watchers.NewRemoteWatcher(watchers.RemoteConfig{
		Topic: m.mirrors,
		List:  func(context.Context) ([]string, error) { return slices.Collect(maps.Keys(m.runs.All())), nil },
		Inventory: func(ctx context.Context, name string) (map[string]string, error) {
			if r := m.runs.Get(name); r != nil {
				return r.poll(ctx)
			}
			return nil, errors.New("the mirror has changed")
		},
		Written: func(name string) map[string]string {
			if r := m.runs.Get(name); r != nil {
				return r.index.Written()
			}
			return nil
		},
	})
	return m, err
}

// Setup adds both controllers to mgr. The runs stop when ctx ends.
func (m *Mirrors) Setup(ctx context.Context, mgr manager.Manager) error {
	context.AfterFunc(ctx, func() {
		for name := range m.runs.All() {
			m.runs.Stop(name)
		}
	})
	recorder := mgr.GetEventRecorder("holdfast")
	return errors.Join(
		metrics.Registry.Register(collector{mgr.GetClient(), m.clock}),
		builder.ControllerManagedBy(mgr).Named("mirror").WithOptions(requeue.Options(4)).
			For(&v1alpha1.StateMirror{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			WatchesRawSource(bus.MappedSource(m.mirrors, "mirror", handler.TypedEnqueueRequestsFromMapFunc(requeue.Named))).
			WatchesRawSource(settings.Source(m.settings, func(ctx context.Context) ([]v1alpha1.StateMirror, error) {
				var list v1alpha1.StateMirrorList
				err := mgr.GetClient().List(ctx, &list)
				return list.Items, err
			})).
			Complete(&mirrorReconciler{Mirrors: m, client: mgr.GetClient(), events: events.NewRecorder(recorder, "Mirror")}),
		builder.TypedControllerManagedBy[task](mgr).Named("mirror-sync").WithOptions(requeue.TypedOptions[task](workers)).
			WithLogConstructor(func(t *task) logr.Logger {
				logger := mgr.GetLogger().WithValues("controller", "mirror-sync")
				if t == nil {
					return logger
				}
				return logger.WithValues("mirror", t.mirror, "namespace", t.object.Namespace, "name", t.object.Name)
			}).
			WatchesRawSource(m.tasks.Source("mirror-sync")).
			Complete(&syncReconciler{Mirrors: m, events: events.NewRecorder(recorder, "Copy"), largeSlot: make(chan struct{}, 1)}),
	)
}
