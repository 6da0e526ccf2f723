package watchers_test

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/watchers"
)

func TestAPollerInAManagerWakesItsReconciler(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	topic := bus.NewTopic("files", func(path string) string { return path })
	watcher, err := newFileWatcher(topic, path)
	require.NoError(t, err)
	var seen atomic.Value
	observed := bustest.Observe(reconcile.TypedFunc[string](func(_ context.Context, path string) (reconcile.Result, error) {
		seen.Store(watcher.Get(path).State)
		return reconcile.Result{}, nil
	}))
	mgr := bustest.NewManager(t)
	require.NoError(t, mgr.Add(watcher))
	require.NoError(t, mgr.AddHealthzCheck("files", watcher.Check))
	require.NoError(t, builder.TypedControllerManagedBy[string](mgr).Named("files").WatchesRawSource(topic.Source("files")).Complete(observed))
	bustest.Start(t, mgr)
	require.Eventually(t, func() bool { return seen.Load() == watchers.Absent }, time.Minute, time.Millisecond)

	require.NoError(t, os.WriteFile(path, nil, 0o600))
	watcher.PollNow(path)
	require.Eventually(t, func() bool { return seen.Load() == watchers.Present }, time.Minute, time.Millisecond)

	seen.Store(watchers.Unknown)
	_, err = bustest.Inject(t, topic, observed, path)
	require.NoError(t, err)
	require.Equal(t, watchers.Present, seen.Load(), "a duplicate event reads the same observation")
}
