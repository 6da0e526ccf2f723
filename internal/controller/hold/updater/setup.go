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
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/evict"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

var pendingUpdates = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "holdfast_pending_updates",
	Help: "Pods of an opted-in OnDelete StatefulSet that run an outdated revision.",
}, []string{"namespace", "statefulset"})

// Setup adds the controller to mgr. topic is where watcher publishes.
func Setup(mgr manager.Manager, pods *podcache.Cache, watcher Watcher, topic *bus.Topic[reconcile.Request, *corev1.Pod], clock clock.PassiveClock) error {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	r := &Reconciler{
		client: mgr.GetClient(), cache: pods, watcher: watcher, clock: clock,
		recorder: events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Rollout"),
		evict: func(ctx context.Context, pod *corev1.Pod) error {
			return evict.Pod(ctx, core.RESTClient(), pod, map[string]string{hold.AnnotationRollout: "true"})
		},
	}
	toSet := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, pod *corev1.Pod) []reconcile.Request {
		owner := hold.OwningSet(pod)
		if owner == nil {
			return nil
		}
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: owner.Name}}}
	})
	return builder.ControllerManagedBy(mgr).Named("statefulset-updater").WithOptions(requeue.Options(4)).
		WatchesRawSource(r.cache.SetSource(&handler.EnqueueRequestForObject{})).
		WatchesRawSource(source.Kind(mgr.GetCache(), &corev1.Pod{}, toSet)).
		WatchesRawSource(bus.MappedSource(topic, "statefulset-updater", toSet)).
		WatchesRawSource(settings.Source(r.cache.Settings(), r.cache.Sets)).
		Complete(r)
}
