package watchers

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/kube/refcount"
)

var (
	pollDuration = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "holdfast_watcher_poll_duration_seconds",
		Help:    "Time taken by one probe of one target.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30},
	}, []string{"watcher"})
	pollErrors = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_watcher_poll_errors_total",
		Help: "Probes and listings of targets that failed.",
	}, []string{"watcher"})
	targetsByState = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_watcher_targets",
		Help: "Targets by the state of their latest observation.",
	}, []string{"watcher", "state"})
	lastSweepTime = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_watcher_last_sweep_timestamp_seconds",
		Help: "Unix time of the start of the latest sweep that could list its targets.",
	}, []string{"watcher"})

	liveSeries refcount.Map[string, *series]
)

// series holds the metrics that the running pollers of one name share.
type series struct {
	watcher   string
	duration  prometheus.Observer
	errors    prometheus.Counter
	targets   [Present + 1]prometheus.Gauge
	lastSweep prometheus.Gauge
}

func acquireSeries(watcher string) *series {
	return liveSeries.Acquire(watcher, func() *series {
		s := &series{
			watcher:   watcher,
			duration:  pollDuration.WithLabelValues(watcher),
			errors:    pollErrors.WithLabelValues(watcher),
			lastSweep: lastSweepTime.WithLabelValues(watcher),
		}
		for state := Unknown; state <= Present; state++ {
			s.targets[state] = targetsByState.WithLabelValues(watcher, state.String())
		}
		return s
	})
}

func (s *series) release() {
	liveSeries.Release(s.watcher, func() {
		pollDuration.DeleteLabelValues(s.watcher)
		pollErrors.DeleteLabelValues(s.watcher)
		lastSweepTime.DeleteLabelValues(s.watcher)
		targetsByState.DeletePartialMatch(prometheus.Labels{"watcher": s.watcher})
	})
}
