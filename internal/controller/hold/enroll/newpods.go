package enroll

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

const unenrolledSetPods = appsv1.StatefulSetPodNameLabel + ",!" + hold.LabelPodUID

// newPods enqueues an opted-in StatefulSet when it has a pod that is not enrolled. Nothing on such a
// pod sets it apart from those of other StatefulSets, and an informer would keep them all. So this
// is a bare watch that stores nothing.
type newPods struct {
	pods  metadata.Getter
	cache *podcache.Cache
}

func (n *newPods) String() string { return "new pods of StatefulSets" }

func (n *newPods) Start(ctx context.Context, queue requeue.Queue) error {
	for _, namespace := range kinds.OrAll(n.cache.Namespaces()) {
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := n.follow(ctx, n.pods.Namespace(namespace), queue); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Could not watch for new pods of StatefulSets")
			}
		}, time.Second)
	}
	return nil
}

// follow returns when the watch cannot be resumed.
func (n *newPods) follow(ctx context.Context, pods metadata.ResourceInterface, queue requeue.Queue) error {
	// This list only tells where to start watching. Pods that exist already are found by reconciling every set.
	start, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	sets, err := n.cache.Sets(ctx)
	if err != nil {
		return err
	}
	for _, request := range requeue.Requests(sets) {
		queue.Add(request)
	}

	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, start.ResourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = unenrolledSetPods
			return pods.Watch(ctx, options)
		},
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for change := range watcher.ResultChan() {
		pod, ok := change.Object.(*metav1.PartialObjectMetadata)
		if !ok || change.Type == watch.Deleted || hold.OwningSet(pod) == nil {
			continue
		}
		key := types.NamespacedName{Namespace: pod.Namespace, Name: hold.OwningSet(pod).Name}
		if set, err := n.cache.Set(ctx, key); err != nil || set != nil {
			queue.Add(reconcile.Request{NamespacedName: key})
		}
	}
	return nil
}
