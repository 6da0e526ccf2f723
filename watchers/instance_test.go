package watchers_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

func TestInstanceWatcherComparesAListingWithTheRecords(t *testing.T) {
	instance := func(owner, id, state string) watchers.Instance {
		return watchers.Instance{Provider: "cloud", Owner: types.NamespacedName{Name: owner}, OwnerUID: types.UID(owner), ID: id, State: state}
	}
	steady, stopped, vanished := instance("steady", "1", "on"), instance("stopped", "2", "on"), instance("vanished", "3", "on")
	leaving, arriving := instance("leaving", "4", "on"), instance("arriving", "5", "on")
	elsewhere := instance("elsewhere", "6", "on")
	elsewhere.Provider = "same cloud under another name"
	records := []watchers.Instance{steady, stopped, vanished, leaving, elsewhere, instance("launching", "", "")}

	var listErr error
	owners := bus.NewTopic("owners", func(key types.NamespacedName) reconcile.Request { return reconcile.Request{NamespacedName: key} })
	events := owners.Subscribe("test").Events(t.Context())
	watcher, err := watchers.NewInstanceWatcher(watchers.InstanceConfig{
		Providers:     bus.NewTopic("providers", func(name string) string { return name }),
		Owners:        owners,
		ListProviders: func(context.Context) ([]string, error) { return nil, nil },
		Recorded:      func(context.Context) ([]watchers.Instance, error) { return records, nil },
		ListInstances: func(context.Context, string) ([]watchers.Instance, error) {
			if listErr != nil {
				return []watchers.Instance{steady}, listErr
			}
			records = []watchers.Instance{steady, stopped, vanished, arriving, elsewhere}
			return []watchers.Instance{steady, instance("stopped", "2", "off"), leaving, arriving, elsewhere, instance("orphan", "7", "on")}, nil
		},
		Tuning: watchers.Tuning{Timeout: time.Minute},
	})
	require.NoError(t, err)

	listErr = errors.New("page 2 failed")
	assert.Equal(t, watchers.Unknown, watcher.Refresh(t.Context(), "cloud").State)
	assert.False(t, watcher.Drifted(vanished), "a partial listing says nothing")

	listErr = nil
	var orphans []string
	for _, listed := range watcher.Refresh(t.Context(), "cloud").Value {
		if listed.Orphan {
			orphans = append(orphans, listed.Owner.Name)
		}
	}
	assert.Equal(t, []string{"orphan"}, orphans)
	assert.ElementsMatch(t, []string{"stopped", "vanished"}, []string{(<-events).Object.Name, (<-events).Object.Name})
	assert.True(t, watcher.Drifted(stopped))
	assert.False(t, watcher.Drifted(instance("stopped", "2", "off")), "the record has been corrected")
	assert.False(t, watcher.Drifted(steady))

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { assert.NoError(t, watcher.Start(t.Context())) })
	assert.Eventually(t, func() bool { return !watcher.Drifted(stopped) }, time.Minute, time.Millisecond, "the provider is no longer listed")
}
