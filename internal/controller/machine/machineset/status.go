package machineset

import (
	"cmp"
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
)

var (
	breakerOpen = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_machineset_breaker_open", Help: "1 while too many of a set's Machines are stale for any to be deleted.",
	}, []string{"namespace", "set"})
	replacementsFailing = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_machineset_replacements_failing", Help: "1 while a set backs off because its new Machines keep failing.",
	}, []string{"namespace", "set"})
)

func forgetMetrics(key types.NamespacedName) {
	breakerOpen.DeleteLabelValues(key.Namespace, key.Name)
	replacementsFailing.DeleteLabelValues(key.Namespace, key.Name)
}

func (r *reconciler) report(ctx context.Context, v *view) error {
	set, t := v.set, v.tally
	before := set.DeepCopy()
	s := &set.Status
	s.ObservedGeneration, s.Backoff = set.Generation, v.backoff
	s.Selector = v1alpha1.LabelMachineSet + "=" + set.Name
	s.Replicas = int32(len(t.current) + len(t.outdated) + len(t.failed))
	s.ReadyReplicas = int32(ready(t.current) + ready(t.outdated))
	s.UpdatedReplicas, s.TerminatingReplicas = int32(len(t.current)), int32(len(t.terminating))

	failing := status.State{Reason: "NoRepeatedFailures", Message: "New Machines are not failing"}
	if v.allowed.failing {
		failing = status.State{True: true, Reason: "BackingOff", Message: fmt.Sprintf(
			"New Machines have failed %d times in a row, so one is tried at a time, at growing intervals. A change of template starts afresh. The last was %s",
			v.backoff.Failures, v.backoff.LastFailure)}
	}
	status.SetCondition(set, &s.Conditions, v1alpha1.ConditionReady, readiness(v))
	status.SetCondition(set, &s.Conditions, v1alpha1.ConditionReplacementsFailing, failing)
	// It is nil only if unreadable, and then allows no deletion.
	maxStale := cmp.Or(set.Spec.MaxStale, &intstr.IntOrString{})
	if census := r.monitor.Census(client.ObjectKeyFromObject(set), maxStale); !census.ObservedSince.IsZero() {
		status.SetCondition(set, &s.Conditions, v1alpha1.ConditionBreakerOpen, heartbeat.Breaker(census))
	}
	if err := status.Write(ctx, r.client, before, set); err != nil {
		return err
	}

	open := meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionBreakerOpen)
	breakerOpen.WithLabelValues(set.Namespace, set.Name).Set(status.Gauge(open))
	replacementsFailing.WithLabelValues(set.Namespace, set.Name).Set(status.Gauge(failing.True))
	var notices []events.Notice
	if open {
		notices = append(notices, events.Notice{Warning: true, Reason: v1alpha1.ConditionBreakerOpen, Message: "More Machines are stale than maxStale allows, so none is deleted for it"})
	}
	if failing.True {
		notices = append(notices, events.Notice{Warning: true, Reason: v1alpha1.ConditionReplacementsFailing, Message: failing.Message})
	}
	r.board.Standing(ctx, set, notices...)
	return nil
}

func readiness(v *view) status.State {
	replicas, t := int(ptr.Deref(v.set.Spec.Replicas, 1)), v.tally
	switch {
	case v.set.DeletionTimestamp != nil:
		return status.State{Reason: "Deleting", Message: "The set goes when all of its Machines have"}
	case v.invalid != "":
		return status.State{Reason: "InvalidSpec", Message: "No Machine is added or removed until you correct, in the spec: " + v.invalid}
	case v.allowed.failing && ready(t.current) < replicas:
		return status.State{Reason: v1alpha1.ConditionReplacementsFailing, Message: "New Machines keep failing. The last was " + v.backoff.LastFailure}
	case v.plan.held != nil:
		return status.State{Reason: "RolloutHeld", Message: "Outdated Machine " + v.plan.held.Name + " stays while someone is working on it"}
	case len(t.outdated) > 0:
		return status.State{Reason: "RollingOut", Message: "Outdated Machines go as their replacements become ready"}
	case len(t.current) != replicas:
		return status.State{Reason: "Scaling", Message: fmt.Sprintf("The set should have %d Machines", replicas)}
	}
	for _, m := range t.current {
		if !m.Is(agentapi.ConditionReady) {
			return status.State{Reason: "MachinesNotReady", Message: "Not every Machine is ready: see " + m.Name}
		}
	}
	return status.State{True: true, Reason: "AllReady", Message: "Every Machine is ready and up to date"}
}
