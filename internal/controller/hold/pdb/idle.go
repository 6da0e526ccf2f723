package pdb

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
)

// maxIdleSeries keeps a scrape small, however many pods have opted in.
const maxIdleSeries = 1000

var idleDesc = prometheus.NewDesc("holdfast_pod_idle_seconds",
	"How long nobody has worked in a pod, for the 1,000 that have been idle longest.", []string{"namespace", "pod"}, nil)

// idlePods reads the cache at each scrape, so it keeps nothing of its own.
type idlePods struct {
	cache *podcache.Cache
	clock clock.PassiveClock
	// elected is closed on the leader. A standby has the same cache, and would double every series.
	elected <-chan struct{}
}

func (c idlePods) Describe(out chan<- *prometheus.Desc) { out <- idleDesc }

func (c idlePods) Collect(out chan<- prometheus.Metric) {
	select {
	case <-c.elected:
	default:
		return
	}
	pods, err := c.cache.Probed(context.Background())
	if err != nil {
		out <- prometheus.NewInvalidMetric(idleDesc, err)
		return
	}
	type idlePod struct {
		*corev1.Pod
		since time.Time
	}
	var idle []idlePod
	for _, pod := range pods {
		if since := hold.ActivityOf(pod).IdleSince; !since.IsZero() {
			idle = append(idle, idlePod{pod, since})
		}
	}
	slices.SortFunc(idle, func(a, b idlePod) int { return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.UID, b.UID)) })
	for _, pod := range idle[:min(len(idle), maxIdleSeries)] {
		out <- prometheus.MustNewConstMetric(idleDesc, prometheus.GaugeValue, max(0, c.clock.Since(pod.since).Seconds()), pod.Namespace, pod.Name)
	}
}
