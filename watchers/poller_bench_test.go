package watchers

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/bus"
)

// BenchmarkPollerSweep measures the poller's own cost for one sweep of 10,000
// targets that answer at once and do not change.
func BenchmarkPollerSweep(b *testing.B) {
	targets := things("target", 10_000)
	poller, err := NewPoller(Config[string, thing, int]{
		Name:   "bench",
		Topic:  bus.NewTopic("bench", thing.key),
		Tuning: Tuning{Interval: 24 * time.Hour},
		List:   func(context.Context) ([]thing, error) { return targets, nil },
		Probe:  func(context.Context, thing) (State, int, error) { return Present, 0, nil },
	})
	require.NoError(b, err)
	ctx, stop := context.WithCancel(log.IntoContext(b.Context(), logr.Discard()))
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { assert.NoError(b, poller.Start(ctx)) })
	require.Eventually(b, func() bool { return poller.Get(targets[0]).State == Present }, time.Minute, time.Millisecond)

	// The loop now waits for a day, so the benchmark sweeps in its place.
	poller.mu.RLock()
	r := poller.run
	poller.mu.RUnlock()
	r.workers.Wait()
	b.ReportAllocs()
	for b.Loop() {
		r.sweep(time.Now())
		r.workers.Wait()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(targets)), "ns/target")
}
