package main

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/docs/example/internal/api"
	"github.com/holdfast-operator/holdfast/docs/example/internal/cloud"
	"github.com/holdfast-operator/holdfast/watchers"
)

type poller = watchers.Poller[reconcile.Request, *api.Database, string]

// setUp is all the glue. The rate is under half of the quota, since each probe may be followed by a creation.
func setUp(mgr manager.Manager, sdk *cloud.Client, tuningFile string) (*poller, error) {
	databases, err := watchers.NewPoller(watchers.Config[reconcile.Request, *api.Database, string]{
		Name:       "databases",
		Topic:      bus.NewObjectTopic[*api.Database]("databases"),
		List:       watchers.ListObjects[*api.Database](mgr.GetClient(), &api.DatabaseList{}),
		Probe:      prober{sdk}.one,
		ProbeGroup: prober{sdk}.all,
		DependsOn:  func(db *api.Database) string { return db.Spec.ID },
		Equal:      func(a, b string) bool { return a == b },
		Tuning:     watchers.Tuning{Interval: time.Minute, Timeout: 10 * time.Second, Rate: 4},
	})
	if err != nil {
		return nil, err
	}
	tuner, err := watchers.NewTuner(tuningFile, databases)
	if err != nil {
		return nil, err
	}
	stream := manager.RunnableFunc(func(ctx context.Context) error {
		return sdk.Subscribe(ctx, func(event cloud.Database) {
			for _, db := range databases.Dependents(event.ID) {
				databases.Set(db, stateOf(event), event.Phase)
			}
		})
	})
	controller := builder.ControllerManagedBy(mgr).For(&api.Database{}).WatchesRawSource(databases.Topic().Source("reconciler"))
	return databases, errors.Join(mgr.Add(databases), mgr.Add(tuner), mgr.Add(stream), mgr.AddHealthzCheck("databases", databases.Check),
		controller.Complete(&reconciler{mgr.GetClient(), sdk, databases}))
}
