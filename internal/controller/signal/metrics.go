package signal

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
)

var (
	objectsByState = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_signal_objects", Help: "Objects that a Signal matches, selects and affects.",
	}, []string{"signal", "state"})
	unmatchedNames = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_signal_unmatched_names", Help: "Names that a Signal selects and that match no object.",
	}, []string{"signal"})
	ready = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_signal_ready", Help: "1 while a Signal is being carried out.",
	}, []string{"signal"})
	known = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_signal_known", Help: "1 if a Signal's latest poll worked.",
	}, []string{"signal"})
	breakerOpen = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_signal_breaker_open", Help: "1 while too many objects are selected for any more to be affected.",
	}, []string{"signal"})
	changes = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_signal_changes_total", Help: "Times that a Signal's effect was applied to an object, or undone.",
	}, []string{"signal", "change"})
)

var changeNames = map[bool]string{true: "applied", false: "undone"}

func setMetrics(s *v1alpha1.Signal) {
	for state, count := range map[string]int32{"matched": s.Status.Matched, "selected": s.Status.Selected, "affected": s.Status.Affected} {
		objectsByState.WithLabelValues(s.Name, state).Set(float64(count))
	}
	unmatchedNames.WithLabelValues(s.Name).Set(float64(s.Status.Unmatched))
	for condition, gauge := range map[string]*prometheus.GaugeVec{
		v1alpha1.ConditionReady: ready, v1alpha1.ConditionKnown: known, v1alpha1.ConditionBreakerOpen: breakerOpen,
	} {
		gauge.WithLabelValues(s.Name).Set(status.Gauge(meta.IsStatusConditionTrue(s.Status.Conditions, condition)))
	}
	for _, change := range changeNames {
		changes.WithLabelValues(s.Name, change) // At zero, so that the first shows as an increase.
	}
}

func countChange(name string, applied bool) {
	changes.WithLabelValues(name, changeNames[applied]).Inc()
}

func forgetMetrics(name string) {
	for _, vec := range []*prometheus.MetricVec{
		objectsByState.MetricVec, unmatchedNames.MetricVec, ready.MetricVec, known.MetricVec, breakerOpen.MetricVec, changes.MetricVec,
	} {
		vec.DeletePartialMatch(prometheus.Labels{"signal": name})
	}
}
