package watchers_test

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

func ExampleInstanceWatcher() {
	recorded := watchers.Instance{Provider: "east", Owner: types.NamespacedName{Name: "proxy"}, OwnerUID: "1", ID: "i-1", State: "Running"}
	owners := bus.NewTopic("owners", func(owner types.NamespacedName) reconcile.Request { return reconcile.Request{NamespacedName: owner} })
	watcher, err := watchers.NewInstanceWatcher(watchers.InstanceConfig{
		Providers:     bus.NewTopic("providers", func(name string) string { return name }),
		Owners:        owners,
		ListProviders: func(context.Context) ([]string, error) { return []string{"east"}, nil },
		ListInstances: func(context.Context, string) ([]watchers.Instance, error) {
			return []watchers.Instance{{OwnerUID: "2", ID: "i-2", State: "Running"}}, nil
		},
		Recorded: func(context.Context) ([]watchers.Instance, error) { return []watchers.Instance{recorded}, nil },
	})
	must(err)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	events := owners.Subscribe("printer").Events(ctx)

	must(watcher.Sweep(ctx)) // In an operator: mgr.Add(watcher).
	fmt.Println((<-events).Object.Name, "has drifted:", watcher.Drifted(recorded))
	listed := watcher.Get("east").Value[0]
	fmt.Println(listed.ID, "is an orphan:", listed.Orphan)
	// Output:
	// proxy has drifted: true
	// i-2 is an orphan: true
}
