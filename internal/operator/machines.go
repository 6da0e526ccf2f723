package operator

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/controller/machine/health"
	"github.com/holdfast-operator/holdfast/internal/controller/machine/lifecycle"
	"github.com/holdfast-operator/holdfast/internal/controller/machine/machineset"
	"github.com/holdfast-operator/holdfast/internal/controller/machine/provider"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/agentaccount"
	"github.com/holdfast-operator/holdfast/internal/machine/fleet"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

func addMachines(mgr manager.Manager, store *settings.Store, watched *watcherSet, anyKind *kinds.Client, id *identity.Identity) error {
	var (
		drifted = bus.NewTopic("machines", func(key types.NamespacedName) reconcile.Request { return reconcile.Request{NamespacedName: key} })
		listed  = bus.NewTopic("providers", itself[string])
		judged  = bus.NewTopic("machine-health", itself[reconcile.Request])
		fleets  = bus.NewTopic("machine-fleets", itself[string])
		orphans = bus.NewTopic("orphans", itself[provider.Orphan])
	)
	pool := providerpool.NewPool(id, store)
	lister := providerpool.Lister{Pool: pool, Cache: mgr.GetCache()}
	instances, instancesErr := watchers.NewInstanceWatcher(watchers.InstanceConfig{
		Providers: listed, Owners: drifted, ListProviders: lister.Providers, ListInstances: lister.Instances, Recorded: lister.Recorded,
	})
	scanner, scannerErr := watchers.NewHeartbeatScanner(watchers.HeartbeatConfig[reconcile.Request]{Name: "machine", Members: judged, Fleets: fleets})
	orphanScanner, orphanScannerErr := watchers.NewHeartbeatScanner(watchers.HeartbeatConfig[provider.Orphan]{Name: "orphan", Members: orphans, Fleets: listed})
	live, liveErr := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err := errors.Join(instancesErr, scannerErr, orphanScannerErr, liveErr); err != nil {
		return err
	}

	setup := func(ctx context.Context, mgr manager.Manager) error {
		if err := machine.AddIndexes(ctx, mgr.GetCache()); err != nil {
			return err
		}
		monitor := fleet.Start(ctx, anyKind, scanner)
		return errors.Join(
			provider.Setup(mgr, provider.Options{
				Settings: store, Pool: pool, Instances: instances, Scanner: orphanScanner, Providers: listed, Orphans: orphans, Clock: clock.RealClock{},
			}),
			lifecycle.Setup(mgr, lifecycle.Options{
				Settings: store, Providers: pool, Instances: instances, Topic: drifted, Clock: clock.RealClock{},
				Accounts: agentaccount.Accounts{Client: live, Namespace: id.Namespace, Config: mgr.GetConfig()},
			}),
			health.Setup(mgr, store, monitor, judged, clock.RealClock{}),
			machineset.Setup(mgr, store, monitor, fleets, clock.RealClock{}),
		)
	}
	return errors.Join(
		watched.add("instance", instances, func(w settings.Watchers) settings.Watcher { return w.Instance }),
		watched.add("machine", scanner, heartbeatTuning),
		watched.add("orphan", orphanScanner, heartbeatTuning),
		onceInstalled(mgr, anyKind, func() bool { return store.Get().Features.Machines }, []string{"Provider", "Machine", "MachineSet"}, setup),
	)
}
