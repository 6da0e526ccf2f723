package enroll

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// unenrolled selects the pods that may need enrolling. A namespace can have thousands that have finished.
func unenrolled(options metav1.ListOptions) metav1.ListOptions {
	options.LabelSelector, options.FieldSelector = "!"+hold.LabelPodUID, "status.phase!=Succeeded,status.phase!=Failed"
	return options
}

// newPods enqueues each pod that opts in through a parent. Nothing on such a pod sets it apart from all the
// others, and an informer would keep them all. So this is a bare watch that stores nothing.
type newPods struct {
	pods  metadata.Getter
	cache *podcache.Cache
	seen  *sightings
}

func (n *newPods) String() string { return "new pods" }

func (n *newPods) Start(ctx context.Context, queue requeue.Queue) error {
	for _, namespace := range kinds.OrAll(n.cache.Namespaces()) {
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := n.follow(ctx, n.pods.Namespace(namespace), queue); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Could not watch for new pods")
			}
		}, time.Second)
	}
	return nil
}

// follow returns when the watch cannot be resumed.
func (n *newPods) follow(ctx context.Context, pods metadata.ResourceInterface, queue requeue.Queue) error {
	// This list only tells where to start watching. Pods that exist already are found by listing the namespaces that matter.
	start, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	for _, request := range requeue.Requests(configuredNamespaces(n.cache)) {
		queue.Add(request)
	}

	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, start.ResourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return pods.Watch(ctx, unenrolled(options))
		},
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for change := range watcher.ResultChan() {
		pod, ok := change.Object.(*metav1.PartialObjectMetadata)
		if !ok || change.Type == watch.Deleted {
			continue
		}
		if m, err := n.cache.CachedMembership(ctx, &corev1.Pod{ObjectMeta: pod.ObjectMeta}); err != nil || m.Managed {
			podcache.TrimMeta(&pod.ObjectMeta)
			n.seen.add(pod, queue)
		}
	}
	return nil
}
