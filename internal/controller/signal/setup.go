// Package signal carries out Signals. A poller asks each one's source, an index follows the objects of their
// targets, and one controller gives those objects the effect that the answer calls for.
package signal

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/signal/source"
	"github.com/holdfast-operator/holdfast/watchers"
)

// objectDelay lets a burst of changes to a target's objects cost one pass and one status write.
const objectDelay = 250 * time.Millisecond

// Signals is the feature. It does nothing until Watcher is started and Setup is called.
type Signals struct {
	// Watcher polls the sources.
	Watcher *watchers.Poller[reconcile.Request, *run, source.Answer]

	settings *settings.Store
	kinds    *kinds.Client
	secrets  *source.Secrets
	network  *source.Network
	clock    clock.Clock
	runs     status.Runs[*run]
	// servesWakes is set before anything runs.
	servesWakes bool
}

// New makes no request.
func New(store *settings.Store, anyKind *kinds.Client, secrets *source.Secrets, clock clock.Clock) (s *Signals, err error) {
	s = &Signals{settings: store, kinds: anyKind, secrets: secrets, clock: clock}
	s.network = source.NewNetwork(secrets, func() bool { return store.Get().Signals.AllowLinkLocal })
	s.Watcher, err = watchers.NewPoller(watchers.Config[reconcile.Request, *run, source.Answer]{
		Name:     "signal",
		Topic:    bus.NewTopic("signals", func(r *run) reconcile.Request { return requestFor(r.signal.Name) }),
		List:     s.polled,
		Probe:    s.probe,
		Equal:    source.Answer.Equal,
		Interval: s.interval,
		Clock:    clock,
	})
	return s, err
}

func requestFor(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

func (s *Signals) polled(context.Context) ([]*run, error) {
	return slices.DeleteFunc(slices.Collect(maps.Values(s.runs.All())), func(r *run) bool { return r.source == nil }), nil
}

// probe reports every answer as Present. What it selects is in the value.
func (s *Signals) probe(ctx context.Context, r *run) (watchers.State, source.Answer, error) {
	if r.stopped.Load() {
		return watchers.Absent, source.Answer{}, nil
	}
	answer, err := r.source.Poll(ctx, s.clock.Now())
	return watchers.Present, answer, err
}

// interval brings a poll forward to when a window opens or closes, or spec.for runs out.
func (s *Signals) interval(r *run, last watchers.Observation[source.Answer]) time.Duration {
	if r.stopped.Load() {
		return watchers.Paused // The next sweep drops it.
	}
	usual := r.source.Interval
	if usual == 0 {
		usual = s.settings.Get().Watchers.Signal.Interval
	}
	if next := last.Value.Next; last.State == watchers.Present && next > 0 {
		return min(usual, next+next/100+time.Millisecond) // The poller may be early by a 250th.
	}
	return usual
}

// Setup adds the controller to mgr. The targets' objects are followed until ctx ends.
func (s *Signals) Setup(ctx context.Context, mgr manager.Manager) error {
	changed := bus.NewTopic("signal-targets", requestFor)
	sink := mgr.GetEventRecorder("holdfast")
	r := &reconciler{
		Signals: s, client: mgr.GetClient(), live: mgr.GetAPIReader(),
		index: newIndex(ctx, s.kinds, changed.Publish), recorder: events.NewRecorder(sink, "Signal"),
	}
	debounced := handler.TypedFuncs[string, reconcile.Request]{
		GenericFunc: func(_ context.Context, e event.TypedGenericEvent[string], q requeue.Queue) {
			q.AddAfter(requestFor(e.Object), objectDelay)
		},
	}
	return builder.ControllerManagedBy(mgr).Named("signal").WithOptions(requeue.Options(8)).
		For(&v1alpha1.Signal{}).
		WatchesRawSource(s.Watcher.Topic().Source("signal")).
		WatchesRawSource(bus.MappedSource(changed, "signal", debounced)).
		WatchesRawSource(settings.Source(s.settings, func(ctx context.Context) ([]v1alpha1.Signal, error) {
			var list v1alpha1.SignalList
			err := mgr.GetClient().List(ctx, &list)
			return list.Items, err
		})).
		Complete(r)
}
