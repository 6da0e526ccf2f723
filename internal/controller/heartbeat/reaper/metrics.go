package reaper

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
)

var (
	objectsByState = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_heartbeat_objects", Help: "Objects that a policy matches, by state.",
	}, []string{"policy", "state"})
	markedObjects = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_heartbeat_marked_objects", Help: "Objects of a policy that are marked for deletion.",
	}, []string{"policy"})
	breakerOpen = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_heartbeat_breaker_open", Help: "1 while too many objects are stale for any to be deleted.",
	}, []string{"policy"})
	ready = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_heartbeat_policy_ready", Help: "1 while a policy is being carried out.",
	}, []string{"policy"})
	deletions = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_heartbeat_deletions_total", Help: "Objects that a policy has deleted.",
	}, []string{"policy"})
)

func setMetrics(policy *v1alpha1.HeartbeatPolicy, isReady, isOpen bool) {
	s := policy.Status
	for state, count := range map[string]int32{
		"healthy": s.Healthy, "stale": s.Stale, "pending": s.Pending, "exempt": s.Exempt, "unreadable": s.Unreadable, "deleting": s.Deleting,
	} {
		objectsByState.WithLabelValues(policy.Name, state).Set(float64(count))
	}
	markedObjects.WithLabelValues(policy.Name).Set(float64(s.Marked))
	breakerOpen.WithLabelValues(policy.Name).Set(status.Gauge(isOpen))
	ready.WithLabelValues(policy.Name).Set(status.Gauge(isReady))
	deletions.WithLabelValues(policy.Name) // At zero, so that the first deletion shows as an increase.
}

func forgetMetrics(policy string) {
	labels := prometheus.Labels{"policy": policy}
	for _, vec := range []*prometheus.MetricVec{objectsByState.MetricVec, markedObjects.MetricVec, breakerOpen.MetricVec, ready.MetricVec, deletions.MetricVec} {
		vec.DeletePartialMatch(labels)
	}
}
