package pdb

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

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
	for _, pod := range longestIdle(c.cache.Probed()) {
		key := pod.Key()
		out <- prometheus.MustNewConstMetric(idleDesc, prometheus.GaugeValue, max(0, c.clock.Since(pod.IdleSince()).Seconds()), key.Namespace, key.Name)
	}
}

// longestIdle sorts only the pods that can still be among the first.
func longestIdle(pods []*podcache.Record) (longest []*podcache.Record) {
	byAge := func(a, b *podcache.Record) int {
		if order := a.IdleSince().Compare(b.IdleSince()); order != 0 {
			return order
		}
		return cmp.Compare(a.GetUID(), b.GetUID())
	}
	for _, pod := range pods {
		if pod.IdleSince().IsZero() || len(longest) == maxIdleSeries && byAge(pod, longest[maxIdleSeries-1]) > 0 {
			continue
		}
		at, _ := slices.BinarySearchFunc(longest, pod, byAge)
		longest = slices.Insert(longest, at, pod)
		longest = longest[:min(len(longest), maxIdleSeries)]
	}
	return longest
}
