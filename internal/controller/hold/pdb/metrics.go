package pdb

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
)

var (
	heldPodsDesc = prometheus.NewDesc("holdfast_held_pods", "Pods that are held.", []string{"namespace"}, nil)
	holdAgeDesc  = prometheus.NewDesc("holdfast_hold_age_seconds", "How long a pod has been held.", []string{"namespace", "pod"}, nil)
)

// heldPods collects the metrics of current holds, so that a series ends with its hold.
type heldPods struct {
	clock clock.PassiveClock
	mu    sync.Mutex
	since map[types.NamespacedName]time.Time
}

func newHeldPods(clock clock.PassiveClock) *heldPods {
	return &heldPods{clock: clock, since: map[types.NamespacedName]time.Time{}}
}

func (h *heldPods) set(pod types.NamespacedName, held bool, since time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held {
		h.since[pod] = since
	} else {
		delete(h.since, pod)
	}
}

func (h *heldPods) has(pod types.NamespacedName) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, found := h.since[pod]
	return found
}

func (h *heldPods) Describe(out chan<- *prometheus.Desc) {
	out <- heldPodsDesc
	out <- holdAgeDesc
}

func (h *heldPods) Collect(out chan<- prometheus.Metric) {
	// A send blocks until the scrape reads it, and reconciles must not wait for that.
	h.mu.Lock()
	held := maps.Clone(h.since)
	h.mu.Unlock()

	now, counts := h.clock.Now(), map[string]float64{}
	for pod, since := range held {
		counts[pod.Namespace]++
		out <- prometheus.MustNewConstMetric(holdAgeDesc, prometheus.GaugeValue, now.Sub(since).Seconds(), pod.Namespace, pod.Name)
	}
	for namespace, count := range counts {
		out <- prometheus.MustNewConstMetric(heldPodsDesc, prometheus.GaugeValue, count, namespace)
	}
}
