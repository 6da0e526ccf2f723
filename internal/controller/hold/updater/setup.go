package updater

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/hold/podwatch"
	"github.com/holdfast-operator/holdfast/internal/hold/terminals"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/evict"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/slots"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

const workers = 4

var pendingUpdates = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "holdfast_pending_updates",
	Help: "Pods of an opted-in OnDelete StatefulSet that run an outdated revision.",
}, []string{"namespace", "statefulset"})

// Setup adds the controller to mgr. topic is where watcher publishes.
func Setup(mgr manager.Manager, pods *podcache.Cache, watcher Watcher, topic *podwatch.Topic, tell terminals.Tell, clock clock.PassiveClock) error {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	r := &Reconciler{
		client: mgr.GetClient(), cache: pods, watcher: watcher, tell: tell, clock: clock, groups: slots.New(workers, 1),
		recorder: events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Rollout"),
		evict: func(ctx context.Context, pod *corev1.Pod) error {
			return evict.Pod(ctx, core.RESTClient(), pod, map[string]string{hold.AnnotationRollout: "true"})
		},
	}
	toSet := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, pod *podcache.Record) []reconcile.Request { return setOf(pod) })
	return builder.ControllerManagedBy(mgr).Named("statefulset-updater").WithOptions(requeue.Options(workers)).
		WatchesRawSource(r.cache.SetSource(&handler.EnqueueRequestForObject{})).
		WatchesRawSource(pods.PodSource(setOf)).
		WatchesRawSource(bus.MappedSource(topic, "statefulset-updater", toSet)).
		WatchesRawSource(settings.Source(r.cache.Settings(), r.cache.Sets)).
		Complete(r)
}

func setOf(pod *podcache.Record) []reconcile.Request {
	set, found := pod.StatefulSet()
	if !found {
		return nil
	}
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: pod.GetNamespace(), Name: set}}}
}
