package operator

import (
	"context"
	"crypto/tls"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/controller/drain"
	"github.com/holdfast-operator/holdfast/internal/controller/enroll"
	"github.com/holdfast-operator/holdfast/internal/controller/pdb"
	"github.com/holdfast-operator/holdfast/internal/controller/updater"
	"github.com/holdfast-operator/holdfast/internal/inuse"
	"github.com/holdfast-operator/holdfast/internal/scope"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/trackerclient"
	"github.com/holdfast-operator/holdfast/watchers"
)

// addHolds wires holds and rollouts. They run even when switched off, to clean up after themselves.
func addHolds(ctx context.Context, mgr manager.Manager, store *settings.Store, options Options) (*inuse.Checker, error) {
	pods, err := scope.New(ctx, mgr, store)
	if err != nil {
		return nil, err
	}
	secured, err := addSecured(mgr, options)
	if err != nil {
		return nil, err
	}
	var nodeTLS *tls.Config
	if secured != nil {
		nodeTLS = secured.keeper.TrackerTLS()
		if err := pods.WatchNodeTrackers(ctx, mgr, options.Namespace); err != nil {
			return nil, err
		}
	}
	topic := bus.NewObjectTopic[*corev1.Pod]("pods")
	tty, err := watchers.NewTTYWatcher(watchers.TTYConfig{
		Topic:   topic,
		List:    pods.Probed,
		Locate:  pods.Locate,
		NodeTLS: nodeTLS,
	})
	if err != nil {
		return nil, err
	}

	if secured != nil {
		if err := secured.serveHolds(mgr, pods, tty); err != nil {
			return nil, err
		}
	}
	budgets := pdb.New(mgr, pods, tty, clock.RealClock{}, secured != nil)
	rollouts, err := updater.New(mgr, pods, store, tty, clock.RealClock{})
	if err != nil {
		return nil, err
	}
	return &inuse.Checker{Scope: pods, Refresh: tty.Refresh, Clock: clock.RealClock{}}, errors.Join(
		addWatcher(mgr, store, "tty", tty, func(w settings.Watchers) settings.Watcher { return w.TTY }),
		enroll.Setup(mgr, pods),
		drain.Setup(mgr, pods, store, trackerclient.New(nodeTLS), clock.RealClock{}),
		budgets.Controller(mgr, topic).Complete(budgets),
		metrics.Registry.Register(budgets.Metrics()),
		rollouts.Controller(mgr, topic).Complete(rollouts),
	)
}
