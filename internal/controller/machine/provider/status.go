package provider

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/watchers"
)

var (
	reachable   = gauge("holdfast_provider_ready", "1 while a provider can be listed.")
	orphans     = gauge("holdfast_provider_orphans", "Instances of this cluster that have no Machine.")
	breakerOpen = gauge("holdfast_provider_breaker_open", "1 while there are too many orphans for any to be collected.")
	collected   = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_provider_orphans_collected_total", Help: "Orphaned instances that were deleted.",
	}, []string{"provider"})
)

func gauge(name, help string) *prometheus.GaugeVec {
	return promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"provider"})
}

func forgetMetrics(name string) {
	for _, vec := range []*prometheus.MetricVec{reachable.MetricVec, orphans.MetricVec, breakerOpen.MetricVec, collected.MetricVec} {
		vec.DeleteLabelValues(name)
	}
}

func (r *reconciler) report(ctx context.Context, provider *v1alpha1.Provider, n needs, seen listing, census watchers.Census) error {
	before := provider.DeepCopy()
	s := &provider.Status
	s.ObservedGeneration = provider.Generation
	s.Machines, s.Instances, s.Orphans = int32(len(n.users)), n.instances, n.orphans
	set := func(kind string, state status.State) {
		status.SetCondition(provider, &s.Conditions, kind, state)
	}

	set(v1alpha1.ConditionRequired, required(provider, n))

	var toRecord []events.Event
	switch {
	case seen.Err != nil:
		failure := providerpool.Failure(seen.Err)
		set(v1alpha1.ConditionReady, failure)
		toRecord = append(toRecord, machine.ConditionEvent(failure, true))
	case seen.State != watchers.Unknown:
		set(v1alpha1.ConditionReady, status.State{True: true, Reason: machine.ReasonListed, Message: "The provider answers"})
	}
	if census.BreakerOpen {
		message := fmt.Sprintf("%d instances have no Machine, more than maxOrphans allows. The Machines may have been lost, so none is collected. "+
			"If they are really orphans, delete them or raise maxOrphans", census.Stale)
		set(v1alpha1.ConditionBreakerOpen, status.State{True: true, Reason: machine.ReasonTooManyOrphans, Message: message})
		toRecord = append(toRecord, breakerOpenEvent(message))
	} else if !census.ObservedSince.IsZero() {
		set(v1alpha1.ConditionBreakerOpen, status.State{Reason: machine.ReasonWithinMaxOrphans, Message: "There are no more orphans than maxOrphans allows"})
	}
	if err := status.Write(ctx, r.client, before, provider); err != nil {
		return err
	}

	reachable.WithLabelValues(provider.Name).Set(status.Gauge(seen.Err == nil))
	orphans.WithLabelValues(provider.Name).Set(float64(s.Orphans))
	breakerOpen.WithLabelValues(provider.Name).Set(status.Gauge(census.BreakerOpen))
	r.recorder.RecordOngoing(ctx, provider, toRecord...)
	return nil
}
