package simnode

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
)

const rescheduleInterval = 250 * time.Millisecond

func (n *Node) syncPod(ctx context.Context, name cache.ObjectName) error {
	pod, err := n.pods.Pods(name.Namespace).Get(name.Name)
	gone := apierrors.IsNotFound(err)
	if err != nil && !gone {
		return err
	}
	if box := n.sandbox(name); box != nil && (gone || box.uid != pod.UID || pod.DeletionTimestamp != nil || finished(pod)) {
		n.removeSandbox(box)
	}
	switch {
	case gone:
		return nil
	case pod.Spec.NodeName == "":
		return n.schedule(ctx, pod)
	case pod.Spec.NodeName != n.Name:
		return nil
	case pod.DeletionTimestamp != nil:
		return n.finishDeletion(ctx, pod)
	case finished(pod):
		return nil
	}

	box, err := n.ensureSandbox(pod)
	if err != nil {
		return err
	}
	runErr := box.runTrackers(ctx, pod)
	return errors.Join(runErr, n.writeStatus(ctx, pod, box.status(pod)))
}

func (n *Node) schedule(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 || pod.Spec.SchedulerName != corev1.DefaultSchedulerName {
		return nil
	}
	// Read live: a pod that replaces a drained one must see the cordon.
	node, err := n.client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if node.Spec.Unschedulable || !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels)) {
		n.queue.AddAfter(cache.MetaObjectToName(pod), rescheduleInterval)
		return nil
	}
	return ignoreOutdated(n.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: n.Name},
	}, metav1.CreateOptions{}))
}

// finishDeletion takes a kubelet's two steps: report the end, then delete.
func (n *Node) finishDeletion(ctx context.Context, pod *corev1.Pod) error {
	if !finished(pod) {
		return n.writeStatus(ctx, pod, terminatedStatus(pod))
	}
	return ignoreOutdated(n.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	}))
}

func (n *Node) writeStatus(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	if equality.Semantic.DeepEqual(pod.Status, status) {
		return nil
	}
	pod = pod.DeepCopy()
	pod.Status = status
	_, err := n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{FieldManager: "simnode"})
	return ignoreOutdated(err)
}

// ignoreOutdated drops errors that mean the pod has changed, since the event
// for that change queues the pod again.
func ignoreOutdated(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
