package watchers_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

func TestRemoteWatcherTellsDriftFromOurOwnWrites(t *testing.T) {
	written := map[string]string{"same": "1", "altered": "1", "deleted": "1", "rewritten": "1", "pruned": "1"}
	var outage error
	config := watchers.RemoteConfig{
		Topic:   bus.NewTopic("remote-drift", func(name string) string { return name }),
		List:    func(context.Context) ([]string, error) { return []string{"far"}, nil },
		Written: func(string) map[string]string { return written },
	}
	_, err := watchers.NewRemoteWatcher(config)
	require.ErrorContains(t, err, "needs Inventory")
	config.Inventory = func(context.Context, string) (map[string]string, error) {
		written = map[string]string{"same": "1", "altered": "1", "deleted": "1", "rewritten": "2", "new": "1"}
		return map[string]string{"same": "1", "altered": "2", "rewritten": "2", "pruned": "1", "new": "1", "foreign": "1"}, outage
	}
	watcher, err := watchers.NewRemoteWatcher(config)
	require.NoError(t, err)

	seen := watcher.Refresh(t.Context(), "far")
	assert.Equal(t, watchers.Present, seen.State)
	assert.Equal(t, []string{"altered", "deleted"}, seen.Value.Changed)
	assert.Equal(t, []string{"foreign"}, seen.Value.Unexpected)

	outage = errors.New("down")
	seen = watcher.Refresh(t.Context(), "far")
	assert.Equal(t, watchers.Unknown, seen.State)
	assert.ErrorIs(t, seen.Err, outage)
}
