package settings

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheMetricsFollowEachEdit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	reloads.Reset()
	store, err := NewStore(path)
	require.NoError(t, err)
	assert.Equal(t, 1.0, testutil.ToFloat64(valid))
	assert.Equal(t, 3, testutil.CollectAndCount(reloads))
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, store.Start(t.Context())) })
	t.Cleanup(running.Wait)

	for _, edit := range []struct {
		text, result string
		valid        float64
	}{{"colour: red", "rejected", 0}, {"{}", "unchanged", 1}, {"features: {holds: off}", "applied", 1}} {
		require.NoError(t, os.WriteFile(path, []byte(edit.text), 0o600))
		require.Eventually(t, func() bool { return testutil.ToFloat64(reloads.WithLabelValues(edit.result)) == 1 }, time.Minute, 10*time.Millisecond)
		assert.Equal(t, edit.valid, testutil.ToFloat64(valid), edit.result)
	}
}
