package enroll

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// namespaceOf returns the namespace of a workload, or the name of a Namespace.
func namespaceOf(parent metav1.Object) string { return cmp.Or(parent.GetNamespace(), parent.GetName()) }

// parentHandler asks for one list of a namespace's pods, however many of its workloads change together. The loss
// of a label counts too, since it may have been "false".
func parentHandler(kind string, recorder *events.Recorder) handler.EventHandler {
	enqueue := func(parent client.Object, queue requeue.Queue) {
		queue.Add(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespaceOf(parent)}})
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, queue requeue.Queue) {
			warnOfLabel(ctx, recorder, kind, e.Object)
			enqueue(e.Object, queue)
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue requeue.Queue) {
			warnOfLabel(ctx, recorder, kind, e.ObjectNew)
			enqueue(e.ObjectNew, queue)
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue requeue.Queue) {
			recorder.Forget(client.ObjectKeyFromObject(e.Object))
			enqueue(e.Object, queue)
		},
	}
}

// configuredNamespaces returns a pod with no name for each namespace in which some parent says something about holds.
func configuredNamespaces(cache *podcache.Cache) (all []corev1.Pod) {
	seen := map[string]bool{}
	for _, kind := range cache.ParentKinds() {
		for _, parent := range cache.Parents(kind) {
			if namespace := namespaceOf(parent); !seen[namespace] {
				seen[namespace], all = true, append(all, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}})
			}
		}
	}
	return all
}
