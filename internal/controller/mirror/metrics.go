package mirror

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
)

var (
	writes = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_mirror_snapshots_written_total", Help: "Snapshots that were written or mended.",
	}, []string{"mirror"})

	objectsDesc    = prometheus.NewDesc("holdfast_mirror_objects", "A mirror's source objects, by state.", []string{"mirror", "state"}, nil)
	backlogAgeDesc = prometheus.NewDesc("holdfast_mirror_backlog_age_seconds", "Age of the oldest overdue change, or 0.", []string{"mirror"}, nil)
	readyDesc      = prometheus.NewDesc("holdfast_mirror_ready", "1 while every change is being copied.", []string{"mirror"}, nil)
)

// collector reads the mirrors' status at each scrape, so that a series ends with its mirror.
type collector struct {
	cache client.Reader
	clock clock.PassiveClock
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	out <- objectsDesc
	out <- backlogAgeDesc
	out <- readyDesc
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	var list v1alpha1.StateMirrorList
	_ = c.cache.List(ctx, &list) // Before the cache has synced there is nothing to report.
	for _, mirror := range list.Items {
		s, age := mirror.Status, 0.0
		if s.BacklogSince != nil {
			age = c.clock.Since(s.BacklogSince.Time).Seconds()
		}
		for state, count := range map[string]int32{"synced": s.Synced, "skipped": s.Skipped, "waiting": s.Backlog - s.Failed, "failed": s.Failed} {
			out <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, float64(count), mirror.Name, state)
		}
		out <- prometheus.MustNewConstMetric(backlogAgeDesc, prometheus.GaugeValue, age, mirror.Name)
		out <- prometheus.MustNewConstMetric(readyDesc, prometheus.GaugeValue, status.Gauge(meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionReady)), mirror.Name)
	}
}
