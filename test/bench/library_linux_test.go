package bench

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/watchers"
)

const libraryInterval = 10 * time.Second

// BenchmarkLibraryUnchanged counts the work of a minute in which none of 10,000 targets changes.
func BenchmarkLibraryUnchanged(b *testing.B) {
	for _, way := range []string{"RequeueAfter", "Probe", "ProbeGroup"} {
		b.Run(way, func(b *testing.B) {
			o := newOutside(10_000, 100)
			if way == "RequeueAfter" {
				o.requeue(b, libraryInterval)
			} else {
				o.watch(b, libraryInterval, way == "ProbeGroup")
			}
			awaitCount(b, &o.reconciles, len(o.objects))
			time.Sleep(libraryInterval / 2) // The minute then ends between two rounds.
			o.reconciles.Store(0)
			o.calls.Store(0)
			for b.Loop() {
				time.Sleep(time.Minute)
			}
			b.ReportMetric(float64(o.reconciles.Load())/float64(b.N), "reconciles/min")
			b.ReportMetric(float64(o.calls.Load())/float64(b.N), "calls/min")
		})
	}
}

// BenchmarkLibraryPush times 2,000 changes, 100 a second, until a reconcile has seen each. The 10,000 targets are
// polled all the while.
func BenchmarkLibraryPush(b *testing.B) {
	for _, way := range []string{"RequeueAfter", "Set", "Webhook"} {
		b.Run(way, func(b *testing.B) {
			const changes = 2000
			o, began := newOutside(10_000, 100), time.Now()
			var (
				mu      sync.Mutex
				delays  []time.Duration
				seen    atomic.Int64
				unseen  = map[object]bool{}
				changed = map[object]int64{} // when, which is also the outside value
			)
			o.read = func(obj object) int64 { mu.Lock(); defer mu.Unlock(); return changed[obj] }
			o.reconciled = func(obj object, value int64) {
				mu.Lock()
				defer mu.Unlock()
				if unseen[obj] && value == changed[obj] {
					unseen[obj], delays = false, append(delays, time.Since(began)-time.Duration(value))
					seen.Add(1)
				}
			}
			push := pushBy(b, way, o)
			awaitCount(b, &o.reconciles, len(o.objects))

			for b.Loop() {
				seen.Store(0)
				ticks := time.NewTicker(10 * time.Millisecond)
				for i := range changes {
					<-ticks.C
					obj, value := o.objects[i*len(o.objects)/changes], int64(time.Since(began))
					mu.Lock()
					changed[obj], unseen[obj] = value, true
					mu.Unlock()
					push(obj, value)
				}
				ticks.Stop()
				awaitCount(b, &seen, changes)
			}
			slices.Sort(delays)
			b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}

// pushBy starts polling, and returns how the outside system tells of a change.
func pushBy(b *testing.B, way string, o *outside) func(object, int64) {
	if way == "RequeueAfter" {
		o.requeue(b, libraryInterval)
		return func(object, int64) {}
	}
	poller := o.watch(b, libraryInterval, false)
	if way == "Set" {
		return func(obj object, value int64) { poller.Set(obj, watchers.Present, value) }
	}
	handler, err := poller.Webhook(watchers.WebhookConfig[object]{
		Secret: func(context.Context) ([]byte, error) { return []byte("token"), nil },
		Targets: func(_ *http.Request, body []byte) ([]object, error) {
			namespace, name, _ := strings.Cut(string(body), "/")
			return []object{{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}}, nil
		},
	})
	require.NoError(b, err)
	server := httptest.NewServer(handler)
	b.Cleanup(server.Close)
	return func(obj object, _ int64) {
		request, err := http.NewRequest(http.MethodPost, server.URL, strings.NewReader(keyOf(obj).String()))
		require.NoError(b, err)
		request.Header.Set("Authorization", "Bearer token")
		response, err := server.Client().Do(request)
		require.NoError(b, err)
		require.NoError(b, response.Body.Close())
		require.Equal(b, http.StatusAccepted, response.StatusCode)
	}
}

// BenchmarkLibraryScheduling measures what it costs to keep 150,000 targets polled: the whole process's CPU time over
// six rounds, and the heap that is live between two rounds, less that of the objects themselves.
func BenchmarkLibraryScheduling(b *testing.B) {
	const interval = 5 * time.Second
	for _, way := range []string{"RequeueAfter", "Sweeps", "Spread", "OneNamespace"} {
		b.Run(way, func(b *testing.B) {
			const n = 150_000
			perNamespace := 100
			if way == "OneNamespace" {
				perNamespace = n
			}
			o := newOutside(n, perNamespace)
			empty := liveHeap()
			if way == "RequeueAfter" {
				o.requeue(b, interval)
			} else {
				runUntilCleanup(b, o.poller(b, watchers.Tuning{Interval: interval, Spread: way == "Spread"}, false).Start)
			}
			awaitCount(b, &o.calls, 2*n)
			held := liveHeap() - empty

			cpu, calls := ownCPU(b), o.calls.Load()
			for b.Loop() {
				time.Sleep(6 * interval)
			}
			b.ReportMetric(float64(ownCPU(b)-cpu)/1000/float64(o.calls.Load()-calls), "µs/probe")
			b.ReportMetric(held/n, "B/target")
		})
	}
}
