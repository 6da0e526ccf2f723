package bus

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/kube/refcount"
)

var (
	publishedTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_bus_published_total",
		Help: "Events published to a topic.",
	}, []string{"topic"})
	coalescedTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_bus_coalesced_total",
		Help: "Events that replaced a waiting event of the same key.",
	}, []string{"topic", "subscriber"})
	deliveredTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_bus_delivered_total",
		Help: "Events that a subscriber has received.",
	}, []string{"topic", "subscriber"})
	pendingEvents = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_bus_pending",
		Help: "Events waiting for a subscriber.",
	}, []string{"topic", "subscriber"})

	liveSeries refcount.Map[[2]string, *series]
)

// series holds the metrics that the subscriptions of one name share.
type series struct {
	labels               [2]string
	coalesced, delivered prometheus.Counter
	pending              prometheus.Gauge
}

func acquireSeries(topic, subscriber string) *series {
	labels := [2]string{label(topic), label(subscriber)}
	return liveSeries.Acquire(labels, func() *series {
		return &series{
			labels:    labels,
			coalesced: coalescedTotal.WithLabelValues(labels[:]...),
			delivered: deliveredTotal.WithLabelValues(labels[:]...),
			pending:   pendingEvents.WithLabelValues(labels[:]...),
		}
	})
}

func (s *series) release() {
	liveSeries.Release(s.labels, func() {
		coalescedTotal.DeleteLabelValues(s.labels[:]...)
		deliveredTotal.DeleteLabelValues(s.labels[:]...)
		pendingEvents.DeleteLabelValues(s.labels[:]...)
	})
}

// label makes name safe for Prometheus, which panics on invalid UTF-8.
func label(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
