package watchers_test

import (
	"context"
	"fmt"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

func ExampleRemoteWatcher() {
	watcher, err := watchers.NewRemoteWatcher(watchers.RemoteConfig{
		Topic:   bus.NewTopic("vaults", func(name string) string { return name }),
		List:    func(context.Context) ([]string, error) { return []string{"offsite"}, nil },
		Written: func(string) map[string]string { return map[string]string{"keys": "v1", "routes": "v1"} },
		Inventory: func(context.Context, string) (map[string]string, error) {
			return map[string]string{"keys": "v1", "routes": "v2", "notes": "v1"}, nil
		},
	})
	must(err)

	must(watcher.Sweep(context.Background())) // In an operator: mgr.Add(watcher).
	drift := watcher.Get("offsite").Value
	fmt.Println("changed:", drift.Changed, "unexpected:", drift.Unexpected)
	// Output: changed: [routes] unexpected: [notes]
}
