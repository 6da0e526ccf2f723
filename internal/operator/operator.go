// Package operator wires the watchers, the bus and the controllers into one manager.
package operator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/hold/inuse"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/version"
)

const leaseName = "holdfast"

// Options are what cannot change while the operator runs.
type Options struct {
	// SettingsFile is watched for changes. Empty means the defaults.
	SettingsFile string
	// Namespace is where the operator is installed, and PodName the pod it runs in, if any.
	Namespace, PodName string
	LeaderElection     bool
	// Each address is off when "0". With no webhooks there are no certificates, and so no node trackers.
	MetricsAddress, HealthAddress, PprofAddress, WebhookAddress, WakeAddress string
	// WebhookCertDir holds tls.crt and tls.key from another issuer. Empty means that we issue them.
	WebhookCertDir string
	SecureMetrics  bool
	// WatchNamespaces, if set, limits holds and rollouts to those. The other features are driven by
	// cluster-scoped resources and must see the whole cluster to be safe, so they do not run.
	WatchNamespaces []string
}

// Run runs the operator until ctx ends or leadership is lost. The process must exit afterwards,
// since the lease is handed over as Run returns.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	store, err := settings.NewStore(options.SettingsFile)
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	caches := podcache.CacheOptions(options.WatchNamespaces)
	caches.ByObject[&corev1.Node{}] = cache.ByObject{Transform: machine.TrimNode}
	config = rest.CopyConfig(config)
	config.QPS = -1 // The API server's priority and fairness does the limiting.
	config.Wrap(machine.CutNesting)
	config.Wrap(podcache.MeterPages)
	config.UserAgent = "holdfast/" + version.String()

	secured, err := newSecured(config, scheme, options)
	if err != nil {
		return err
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme:                        scheme,
		Cache:                         caches,
		Metrics:                       metricsOptions(options, secured),
		HealthProbeBindAddress:        options.HealthAddress,
		PprofBindAddress:              options.PprofAddress,
		LeaderElection:                options.LeaderElection,
		LeaderElectionID:              leaseName,
		LeaderElectionNamespace:       options.Namespace,
		LeaderElectionReleaseOnCancel: true,
		LeaderElectionConfig:          ownConnection(config),
		GracefulShutdownTimeout:       new(20 * time.Second),
	})
	if err != nil {
		return fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	if mgr, err = withEventSink(mgr); err != nil {
		return err
	}
	if secured != nil {
		err = secured.addTo(mgr)
		defer secured.server.wait()
	}
	if options.LeaderElection {
		err = errors.Join(err, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return stopIfFrozen(ctx, time.Now) })))
	}
	watched := &watcherSet{mgr: mgr, store: store}
	if err := errors.Join(err, addSettings(mgr, store, options), addProbes(mgr), addFeatures(ctx, mgr, store, watched, secured, options)); err != nil {
		return err
	}
	if err := watched.serveDebug(options); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// ownConnection returns a config that shares no connection with config, so that renewing the lease never waits
// behind our other requests or a large reply. client-go shares a transport unless there is a dialler.
func ownConnection(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Dial = (&net.Dialer{}).DialContext
	return config
}

func addFeatures(ctx context.Context, mgr manager.Manager, store *settings.Store, watched *watcherSet, secured *secured, options Options) error {
	anyKind, err := kinds.NewClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	possible, err := holdsPossible(ctx, anyKind, store.Get().Features, options.WatchNamespaces)
	if err != nil {
		return err
	}
	var holds *inuse.Checker
	if possible {
		if holds, err = addHolds(ctx, mgr, store, watched, anyKind, secured, options); err != nil {
			return err
		}
	} else {
		store.OnChange(func(_, now settings.Settings) {
			if now.Features.Holds || now.Features.Rollouts {
				mgr.GetLogger().Info("Holds and rollouts had no permissions at start: grant them, and restart the operator")
			}
		})
	}
	if len(options.WatchNamespaces) > 0 {
		mgr.GetLogger().Info("Heartbeats, Machines, mirrors and Signals do not run with --watch-namespaces", "namespaces", options.WatchNamespaces)
		return nil
	}
	id := &identity.Identity{Reader: mgr.GetAPIReader(), Namespace: options.Namespace}
	return errors.Join(
		addHeartbeats(mgr, store, watched, anyKind, holds), addMachines(mgr, store, watched, anyKind, id),
		addMirrors(mgr, store, watched, anyKind, id), addSignals(mgr, store, watched, anyKind, options),
	)
}

// addSettings reloads the settings on every replica, and reports a bad edit on the replica's pod.
func addSettings(mgr manager.Manager, store *settings.Store, options Options) error {
	if options.PodName != "" {
		self := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: options.Namespace, Name: options.PodName}
		recorder := mgr.GetEventRecorder("holdfast")
		store.OnReject = func(err error) {
			recorder.Eventf(self, nil, corev1.EventTypeWarning, settings.ReasonInvalid, "Reload", "The last good settings stay in force: %.900s", err)
		}
	}
	return mgr.Add(store)
}

func addProbes(mgr manager.Manager) error {
	var synced syncedFlag
	return errors.Join(mgr.Add(&synced), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("caches", synced.check))
}

// syncedFlag relies on the manager starting ordinary runnables only once every cache has synced.
type syncedFlag struct{ atomic.Bool }

func (f *syncedFlag) NeedLeaderElection() bool { return false }

func (f *syncedFlag) Start(context.Context) error {
	f.Store(true)
	return nil
}

func (f *syncedFlag) check(*http.Request) error {
	if !f.Load() {
		return errors.New("the caches have not synced")
	}
	return nil
}
