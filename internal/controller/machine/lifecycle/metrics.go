package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/machine"
)

var (
	machinesDesc = prometheus.NewDesc("holdfast_machines", "Machines, by set and phase.", []string{"namespace", "set", "phase"}, nil)
	overdueDesc  = prometheus.NewDesc("holdfast_machine_termination_overdue_seconds",
		"How long a Machine has been terminating past its deadline; negative before it.", []string{"namespace", "machine"}, nil)
)

// collector reads the cache at each scrape, so that a series ends with its Machines.
type collector struct {
	cache client.Reader
	clock clock.PassiveClock
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	out <- machinesDesc
	out <- overdueDesc
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	all, _ := machine.List(ctx, c.cache) // Before the cache has synced there is nothing to report.
	counts := map[[3]string]float64{}
	for i := range all {
		m := &all[i]
		set := ""
		if owner := m.Set(); owner != nil {
			set = owner.Name
		}
		counts[[3]string{m.Namespace, set, string(cmp.Or(m.Status.Phase, v1alpha1.PhasePending))}]++
		if deadline := m.Status.TerminationDeadline.Time(); !deadline.IsZero() {
			out <- prometheus.MustNewConstMetric(overdueDesc, prometheus.GaugeValue, c.clock.Since(deadline).Seconds(), m.Namespace, m.Name)
		}
	}
	for labels, count := range counts {
		out <- prometheus.MustNewConstMetric(machinesDesc, prometheus.GaugeValue, count, labels[:]...)
	}
}
