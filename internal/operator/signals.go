package operator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/controller/signal"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/signal/source"
)

// Anyone in the cluster may be able to reach the wake port, so what one connection can take is bounded.
const (
	maxWakeConnections = 1024
	wakeTimeout        = 10 * time.Second
)

func addSignals(mgr manager.Manager, store *settings.Store, watched *watcherSet, anyKind *kinds.Client, options Options) error {
	secrets := source.NewSecrets(mgr.GetAPIReader(), options.Namespace, clock.RealClock{})
	signals, err := signal.New(store, anyKind, secrets, clock.RealClock{})
	if err != nil {
		return err
	}
	enabled, names := func() bool { return store.Get().Features.Signals }, []string{"Signal"}
	if options.WakeAddress != "0" {
		err = errors.Join(
			serveWakes(mgr, options.WakeAddress, signals.ServeWakes(mgr.GetClient())),
			// A standby runs no controller, which would otherwise start this informer.
			mgr.Add(everyReplica(func(ctx context.Context) error {
				if awaitInstalled(ctx, mgr, anyKind, enabled, names) {
					if _, err := mgr.GetCache().GetInformer(ctx, &v1alpha1.Signal{}); ctx.Err() == nil {
						return err
					}
				}
				return nil
			})),
		)
	}
	return errors.Join(err,
		watched.add("signal", signals.Watcher, func(w settings.Watchers) settings.Watcher { return w.Signal }),
		onceInstalled(mgr, anyKind, enabled, names, signals.Setup),
	)
}

func serveWakes(mgr manager.Manager, address string, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--wake-bind-address: %w", err)
	}
	return mgr.Add(&manager.Server{
		Name: "wake", Listener: netutil.LimitListener(listener, maxWakeConnections), ShutdownTimeout: new(time.Second),
		Server: &http.Server{Handler: handler, ReadTimeout: wakeTimeout, WriteTimeout: wakeTimeout, MaxHeaderBytes: 16 << 10},
	})
}

// everyReplica is a manager.RunnableFunc that does not wait for the lease.
type everyReplica func(context.Context) error

func (f everyReplica) Start(ctx context.Context) error { return f(ctx) }

func (everyReplica) NeedLeaderElection() bool { return false }
