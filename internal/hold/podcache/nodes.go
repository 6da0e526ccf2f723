package podcache

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// WatchNodes follows which nodes are leaving or held. Call it before any controller is set up.
func (c *Cache) WatchNodes(ctx context.Context, mgr manager.Manager) (err error) {
	c.nodes, err = watchStore[*corev1.Node](ctx, mgr, watched{kind: &corev1.Node{}, options: cache.ByObject{Transform: trim}, informer: trimmingInformer})
	return err
}

// WatchesNodes reports whether WatchNodes was called.
func (c *Cache) WatchesNodes() bool { return c.nodes != nil }

// trimNode keeps only the name, our annotations, a hold by Signals, and as Unschedulable whether the node is leaving in any way.
func trimNode(node *corev1.Node) {
	signals := slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return string(c.Type) != string(hold.ConditionSignal) })
	*node = corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion, Annotations: trimAnnotations(node.Annotations)},
		Spec:       corev1.NodeSpec{Unschedulable: hold.Leaving(node)},
		Status:     corev1.NodeStatus{Conditions: append([]corev1.NodeCondition(nil), signals...)}, // A copy, which is nil if it is empty.
	}
}

// node returns pod's node, or nil. A cache that has synced never fails.
func (c *Cache) node(ctx context.Context, pod *corev1.Pod) *corev1.Node {
	if c.nodes == nil || pod.Spec.NodeName == "" {
		return nil
	}
	node, _ := c.nodes.get(ctx, types.NamespacedName{Name: pod.Spec.NodeName})
	return node
}

// NodeLeaving reports whether pod's node has begun to leave.
func (c *Cache) NodeLeaving(ctx context.Context, pod *corev1.Pod) bool {
	return hold.Leaving(c.node(ctx, pod))
}

// LiveNode reads pod's node from the API server. It returns nil if there is none.
func (c *Cache) LiveNode(ctx context.Context, pod *corev1.Pod) (*corev1.Node, error) {
	if pod.Spec.NodeName == "" {
		return nil, nil
	}
	return get[corev1.Node](ctx, types.NamespacedName{Name: pod.Spec.NodeName}, c.live)
}

// nodeSource reports the chosen pods of a node that begins or ceases to leave, or to be held.
func (c *Cache) nodeSource(chosen func(*Record) bool) source.Source {
	if c.nodes == nil {
		return source.Func(func(context.Context, requeue.Queue) error { return nil })
	}
	changed := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool {
			node := e.Object.(*corev1.Node)
			return hold.Leaving(node) || len(node.Annotations)+len(node.Status.Conditions) > 0
		},
		UpdateFunc: func(e event.UpdateEvent) bool {
			before, after := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
			return hold.Leaving(before) != hold.Leaving(after) || predicate.AnnotationChangedPredicate{}.Update(e) ||
				!slices.Equal(before.Status.Conditions, after.Status.Conditions)
		},
	}
	podsOn := func(_ context.Context, node client.Object) []reconcile.Request {
		return Requests(c.records.with(indexByNode, node.GetName()), chosen)
	}
	return events[client.Object](c.nodes, handler.EnqueueRequestsFromMapFunc(podsOn), changed)
}
