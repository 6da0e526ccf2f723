package tracker

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	http.Handler
	processes prometheus.Gauge
	failures  prometheus.Counter
	duration  prometheus.Histogram
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	m := &metrics{
		// A compressor's buffers would cost more memory than everything else here.
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4}),
		processes: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "holdfast_tracker_terminal_processes",
			Help: "Processes with a controlling terminal at the last scan that succeeded.",
		}),
		failures: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "holdfast_tracker_scan_errors_total",
			Help: "Scans that failed.",
		}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "holdfast_tracker_scan_duration_seconds",
			Help:    "Time taken by scans, failed ones included.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 8),
		}),
	}
	registry.MustRegister(m.processes, m.failures, m.duration,
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) observe(processes int, took time.Duration, err error) {
	m.duration.Observe(took.Seconds())
	if err != nil {
		m.failures.Inc()
		return
	}
	m.processes.Set(float64(processes))
}
