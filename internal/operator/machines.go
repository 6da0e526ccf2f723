package operator

import (
	"context"
	"errors"
	"os"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/agentaccount"
	"github.com/holdfast-operator/holdfast/internal/controller/machine"
	"github.com/holdfast-operator/holdfast/internal/controller/machineset"
	"github.com/holdfast-operator/holdfast/internal/controller/machinestatus"
	"github.com/holdfast-operator/holdfast/internal/controller/provider"
	"github.com/holdfast-operator/holdfast/internal/identity"
	"github.com/holdfast-operator/holdfast/internal/kinds"
	"github.com/holdfast-operator/holdfast/internal/machinehealth"
	"github.com/holdfast-operator/holdfast/internal/machines"
	"github.com/holdfast-operator/holdfast/internal/providers"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

func addMachines(mgr manager.Manager, store *settings.Store, anyKind *kinds.Client, id *identity.Identity) error {
	var (
		drifted = bus.NewTopic("machines", func(key types.NamespacedName) reconcile.Request { return reconcile.Request{NamespacedName: key} })
		listed  = bus.NewTopic("providers", itself[string])
		judged  = bus.NewTopic("machine-health", itself[reconcile.Request])
		fleets  = bus.NewTopic("machine-fleets", itself[string])
		orphans = bus.NewTopic("orphans", itself[provider.Orphan])
	)
	pool := providers.NewPool(id, store)
	lister := providers.Lister{Pool: pool, Cache: mgr.GetCache()}
	instances, instancesErr := watchers.NewInstanceWatcher(watchers.InstanceConfig{
		Providers: listed, Owners: drifted, ListProviders: lister.Providers, ListInstances: lister.Instances, Recorded: lister.Recorded,
	})
	health, healthErr := watchers.NewHeartbeatScanner(watchers.HeartbeatConfig[reconcile.Request]{Name: "machine", Members: judged, Fleets: fleets})
	strays, straysErr := watchers.NewHeartbeatScanner(watchers.HeartbeatConfig[provider.Orphan]{Name: "orphan", Members: orphans, Fleets: listed})
	live, liveErr := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err := errors.Join(instancesErr, healthErr, straysErr, liveErr); err != nil {
		return err
	}

	setup := func(ctx context.Context, mgr manager.Manager) error {
		if err := machines.AddIndexes(ctx, mgr.GetCache()); err != nil {
			return err
		}
		monitor := machinehealth.Start(ctx, anyKind, health)
		return errors.Join(
			provider.Setup(mgr, provider.Options{Settings: store, Pool: pool, Instances: instances, Scanner: strays, Providers: listed, Orphans: orphans}),
			machine.Setup(mgr, machine.Options{
				Settings: store, Providers: pool, Instances: instances, Topic: drifted, Clock: clock.RealClock{},
				Accounts: agentaccount.Accounts{Client: live, Namespace: id.Namespace}, Server: mgr.GetConfig().Host, CA: serverCA(mgr),
			}),
			machinestatus.Setup(mgr, store, monitor, judged, clock.RealClock{}),
			machineset.Setup(mgr, store, monitor, fleets, clock.RealClock{}),
		)
	}
	return errors.Join(
		addWatcher(mgr, store, "instance", instances, func(w settings.Watchers) settings.Watcher { return w.Instance }),
		addWatcher(mgr, store, "machine", health, heartbeatTuning),
		addWatcher(mgr, store, "orphan", strays, heartbeatTuning),
		onceInstalled(mgr, anyKind, func() bool { return store.Get().Features.Machines }, []string{"Provider", "Machine", "MachineSet"}, setup),
	)
}

// serverCA reads the file each time, since it can be rotated.
func serverCA(mgr manager.Manager) func() ([]byte, error) {
	return func() ([]byte, error) {
		if config := mgr.GetConfig(); config.CAFile != "" {
			return os.ReadFile(config.CAFile)
		}
		return mgr.GetConfig().CAData, nil
	}
}
