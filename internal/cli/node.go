package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

var nodeKind = &kind{
	gvk:           corev1.SchemeGroupVersion.WithKind("Node"),
	aliases:       []string{"nodes", "no"},
	clusterScoped: true,
	why:           whyNode,
}

func whyNode(ctx context.Context, c *apiclient.Client, name string) (explanation, error) {
	var e explanation
	var node corev1.Node
	if err := c.Get(ctx, client.ObjectKey{Name: name}, &node); apierrors.IsForbidden(err) {
		e.Incomplete = true
		e.Notes = append(e.Notes, "you may not read nodes, so the node's name was not checked")
	} else if err != nil {
		return e, err
	}
	var list corev1.PodList
	q := apiclient.Query{Fields: "spec.nodeName=" + name}
	err := c.Read(ctx, &list, q)
	if apierrors.IsForbidden(err) {
		e.Incomplete, q.Namespace = true, c.Namespace
		e.Notes = append(e.Notes, "you may not list pods in all namespaces, so only namespace "+c.Namespace+" was checked")
		err = c.Read(ctx, &list, q)
	}
	if err != nil {
		return e, err
	}
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !drained(&pod) })
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})

	e.operator = new(liveness.Check(ctx, c, podview.Pointers(pods)...))
	var viewer podview.Viewer
	var f enforcement
	for i := range pods {
		pod := &pods[i]
		if i == 0 || pod.Namespace != pods[i-1].Namespace {
			neighbours := slices.DeleteFunc(podview.Pointers(pods), func(other *corev1.Pod) bool { return other.Namespace != pod.Namespace })
			if viewer, err = newViewer(ctx, c, pod.Namespace, neighbours...); err != nil {
				return e, err
			}
			if f, err = e.readEnforcement(ctx, c, pod.Namespace); err != nil {
				return e, err
			}
		}
		p := viewer.View(pod)
		e.addPod(pod, p, f)
		if !p.Held && (p.State == podview.NotEnrolled || p.State == podview.Unknown) {
			e.Notes = append(e.Notes, fmt.Sprintf("pod %s/%s is not held, though someone may be in it: %s", p.Namespace, p.Name, p.Message))
		}
	}
	e.Summary = fmt.Sprintf("%s a drain of node/%s, which would evict %s.", e.verdict(), name, output.Count(len(pods), "pod"))
	e.Next = []step{drainStep(name, pods, c.Commands())}
	err = e.noteOtherFeatures(ctx, c, &node)
	e.noteClaim(c, &node)
	return e, err
}

// drained reports whether kubectl drain would have to wait for pod.
func drained(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	return !mirror && !podstatus.Finished(pod) && (owner == nil || owner.Kind != "DaemonSet")
}

// drainStep adds the flags without which kubectl would refuse these pods, and says what they cost.
func drainStep(node string, pods []corev1.Pod, run apiclient.Commands) step {
	purpose, args := "drain the node", []string{"drain", node, "--ignore-daemonsets"}
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return metav1.GetControllerOfNoCopy(&pod) == nil }) {
		purpose, args = purpose+", losing for good the pods that have no controller", append(args, "--force")
	}
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
	}) {
		purpose, args = purpose+", erasing emptyDir volumes", append(args, "--delete-emptydir-data")
	}
	return step{purpose, run.Kubectl(args...)}
}
