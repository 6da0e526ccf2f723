package deletion

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// removal is a way to lose a pod, as a metric's label and in words.
type removal struct{ label, words string }

// removals is keyed by the result of hold.Disruption.
var removals = map[string]removal{
	"":                                    {"delete", "a delete"},
	"EvictionByEvictionAPI":               {"eviction", "an eviction"},
	corev1.PodReasonPreemptionByScheduler: {"preemption", "preemption"},
	"DeletionByTaintManager":              {"taint", "a NoExecute taint"},
	"DeletionByDeviceTaintManager":        {"taint", "a NoExecute taint"},
	"DeletionByPodGC":                     {"node-lost", "the loss of its node"},
	corev1.PodReasonTerminationByKubelet:  {"kubelet", "its kubelet"},
}

var removedWhileHeld = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "holdfast_held_pods_removed_total",
	Help: "Pods that were removed although they were held.",
}, []string{"cause"})

// A series that begins at 1 would hide its first loss from rate and increase.
func init() {
	for _, how := range removals {
		removedWhileHeld.WithLabelValues(how.label)
	}
}

// reportLoss handles the update itself, since a pod that is deleted by force is gone before a reconcile could
// read it. Even that delete first marks the pod.
func (r *reconciler) reportLoss(ctx context.Context, before, pod *corev1.Pod) {
	if before.UID != pod.UID || removed(before) || !removed(pod) || podstatus.Finished(before) {
		return
	}
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("pod", client.ObjectKeyFromObject(pod)))
	m, err := r.cache.CachedMembership(ctx, before)
	var facts hold.Facts
	if err == nil {
		facts, err = r.cache.MemberFacts(ctx, before, m, func(context.Context, *corev1.Pod) hold.Observation { return r.watcher.Get(before) }, r.clock.Now())
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not tell whether a removed pod was held")
		return
	}
	verdict := hold.Decide(facts)
	if !verdict.Held {
		return
	}
	if verdict.Unsure && podstatus.IsTrue(before, hold.ConditionHeld) {
		verdict.Message = podstatus.Condition(before, hold.ConditionHeld).Message // The watcher has already dropped the pod.
	}
	how, known := removals[hold.Disruption(pod)]
	if !known {
		how = removals[""]
	}
	removedWhileHeld.WithLabelValues(how.label).Inc()
	r.recorder.Record(ctx, pod, hold.EventRemovedWhileHeld(how.words, verdict))
}

// removed is false for a pod whose containers ended by themselves.
func removed(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || (podstatus.Finished(pod) && hold.Disruption(pod) != "")
}
