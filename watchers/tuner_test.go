package watchers

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/bus"
)

func tunable(t *testing.T, name string, tuning Tuning) Watcher {
	t.Helper()
	p, err := NewPoller(Config[string, string, int]{
		Name: name, Topic: bus.NewTopic("tuned", func(key string) string { return key }), Tuning: tuning,
		List:  func(context.Context) ([]string, error) { return nil, nil },
		Probe: func(context.Context, string) (State, int, error) { return Absent, 0, nil },
	})
	require.NoError(t, err)
	return p
}

// tuneFrom calls NewTuner with a file that holds text.
func tuneFrom(t *testing.T, text string, watchers ...Watcher) error {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tuning.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	_, err := NewTuner(path, watchers...)
	return err
}

func TestATunerAppliesEveryKeyAtOnce(t *testing.T) {
	w := tunable(t, "api", Tuning{})
	require.NoError(t, tuneFrom(t, "watchers: {api: {interval: 7d, timeout: 15m, concurrency: 3, rate: 600/m, burst: 20, spread: yes}}", w))
	assert.Equal(t, Tuning{Interval: 7 * 24 * time.Hour, Timeout: 15 * time.Minute, Concurrency: 3, Rate: 10, Burst: 20, Spread: true}, w.currentTuning())
}

func TestATunerTakesAnyName(t *testing.T) {
	names := []string{"s3", "s3.buckets", "s3.rate", "example.com/DNS records", "größe", "監視", "true", "010", "<<", "a: b", "watchers", "."}
	var all []Watcher
	text := "watchers:\n"
	for i, name := range names {
		all = append(all, tunable(t, name, Tuning{}))
		text += fmt.Sprintf("  %q: {rate: %d}\n", name, i+1)
	}
	require.NoError(t, tuneFrom(t, text, all...))
	for i, w := range all {
		assert.Equal(t, float64(i+1), w.currentTuning().Rate, names[i])
	}
}

func TestWatchersOfOneNameShareASectionAndKeepTheirOwnDefaults(t *testing.T) {
	first, other, second := tunable(t, "api", Tuning{Burst: 2}), tunable(t, "dns", Tuning{}), tunable(t, "api", Tuning{Burst: 3})
	require.NoError(t, tuneFrom(t, "watchers: {api: {rate: 8}}", first, other, second))
	assert.Equal(t, Tuning{Rate: 8, Burst: 2}.withDefaults(), first.currentTuning())
	assert.Equal(t, Tuning{Rate: 8, Burst: 3}.withDefaults(), second.currentTuning())
	assert.Zero(t, other.currentTuning().Rate)
	assert.Regexp(t, `allowed here: api, dns$`, tuneFrom(t, "watchers: {ap: }", first, other, second))
}

func TestATunerNamesEachMistakeAndChangesNothing(t *testing.T) {
	w := tunable(t, "s3.buckets", Tuning{})
	before := w.currentTuning()
	for text, want := range map[string]string{
		"watchers:\n  s3.bucket: {}":                     `tuning.yaml:2: unknown key "watchers.s3.bucket" (did you mean watchers.s3.buckets?); allowed here: s3.buckets`,
		"watchers: {s3.buckets: {burst: 5, rte: 1}}":     "(did you mean watchers.s3.buckets.rate?); allowed here: interval, timeout, concurrency, rate, burst, spread",
		"watchers: {s3.buckets.rate: 1}":                 "nest the parts",
		"s3.buckets: {rate: 1}":                          "did you mean watchers.s3.buckets?",
		"watchers: {s3.buckets: {rate: .nan}}":           `watchers.s3.buckets.rate: ".nan" is not a rate`,
		"watchers: {s3.buckets: {rate: -1}}":             "allowed: a rate from 1/d to 1000000/s, or 0 for no limit",
		"watchers: {s3.buckets: {rate: 1, interval: 0}}": "allowed: a duration from 50ms to 30d",
	} {
		require.ErrorContains(t, tuneFrom(t, text, w), want)
		assert.Equal(t, before, w.currentTuning(), text)
	}
	_, err := NewTuner(filepath.Join(t.TempDir(), "missing.yaml"), w)
	require.ErrorIs(t, err, os.ErrNotExist)
	assert.ErrorContains(t, tuneFrom(t, ""), "at least one watcher")
	assert.ErrorContains(t, tuneFrom(t, "", w, nil), "none may be nil")
}

func TestATunerFollowsAConfigMap(t *testing.T) {
	dir, version := t.TempDir(), 0
	// The kubelet writes a new folder, and swaps a link to it.
	publish := func(text string) {
		version++
		folder := fmt.Sprint("..", version)
		require.NoError(t, os.Mkdir(filepath.Join(dir, folder), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, folder, "tuning.yaml"), []byte(text), 0o600))
		require.NoError(t, os.Symlink(folder, filepath.Join(dir, "..data_tmp")))
		require.NoError(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	}
	path := filepath.Join(dir, "tuning.yaml")
	require.NoError(t, os.Symlink("..data/tuning.yaml", path))
	publish("watchers: {api: {interval: 30s}}")

	// The file could set neither this interval nor this concurrency.
	inCode := Tuning{Interval: time.Millisecond, Concurrency: 10000, Rate: 5}.withDefaults()
	w, unnamed := tunable(t, "api", inCode), tunable(t, "dns", Tuning{})
	tuner, err := NewTuner(path, w, unnamed)
	require.NoError(t, err)
	assert.False(t, tuner.NeedLeaderElection())
	assert.Equal(t, Tuning{Interval: 30 * time.Second, Concurrency: 10000, Rate: 5}.withDefaults(), w.currentTuning())
	unnamed.Tune(Tuning{Burst: 7})
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, tuner.Start(t.Context())) })
	t.Cleanup(running.Wait)
	await := func(want Tuning, valid float64) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.Equal(c, want, w.currentTuning())
			assert.Equal(c, valid, testutil.ToFloat64(tuningValid.WithLabelValues(path)))
		}, time.Minute, 10*time.Millisecond)
	}

	unlimited := inCode
	unlimited.Rate = 0
	publish("watchers: {api: {rate: 0}}")
	await(unlimited, 1)
	publish("watchers: {api: {rate: 9, burst: many}}")
	await(unlimited, 0)
	publish("watchers: {}")
	await(inCode, 1)
	assert.Equal(t, 7, unnamed.currentTuning().Burst, "an edit retunes only the watchers that it changes")
}

func TestATunerWithNoFileChangesAndExportsNothing(t *testing.T) {
	w := tunable(t, "api", Tuning{Rate: 5})
	tuner, err := NewTuner("", w)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	stop()
	require.NoError(t, tuner.Start(ctx))
	assert.Equal(t, Tuning{Rate: 5}.withDefaults(), w.currentTuning())

	series, err := testutil.GatherAndCount(metrics.Registry, "holdfast_watcher_tuning_valid", "holdfast_settings_valid", "holdfast_settings_reloads_total")
	require.NoError(t, err)
	assert.Zero(t, series)
}
