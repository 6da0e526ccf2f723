package cli

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// newViewer prepares to describe pods, which are all in namespace unless that is empty. It reads only the kinds
// of parent that they have. It leaves the settings unread, since few users may read them, and the values in
// force are in the pod's report annotation.
func newViewer(ctx context.Context, c *apiclient.Client, namespace string, pods ...*corev1.Pod) (podview.Viewer, error) {
	// names has the one object that is needed of each kind, or "" for all.
	names := map[string]string{hold.KindNamespace: namespace}
	for _, pod := range pods {
		if kind := hold.WorkloadOf(pod).Kind; kind != "" {
			names[kind] = ""
		}
		// A Node matters only as the source of a hold by hand.
		if node := pod.Spec.NodeName; node != "" && podstatus.Condition(pod, hold.ConditionManual) != nil {
			if other, found := names[podview.KindNode]; found && other != node {
				node = ""
			}
			names[podview.KindNode] = node
		}
	}
	viewer := podview.New(podview.UnknownSettings())
	for kind, name := range names {
		if err := addParents(ctx, c, viewer, kind, namespace, name); err != nil {
			return viewer, err
		}
	}
	return viewer, nil
}

// addParents tells viewer of the objects of a kind, or of the one with that name if it is not empty.
func addParents(ctx context.Context, c *apiclient.Client, viewer podview.Viewer, kind, namespace, name string) error {
	version := appsv1.SchemeGroupVersion
	if kind == hold.KindNamespace || kind == podview.KindNode {
		version, namespace = corev1.SchemeGroupVersion, ""
	}
	parents, err := c.Metadata(ctx, version.WithKind(kind), namespace, name)
	if apierrors.IsForbidden(err) {
		viewer.SetUnread(kind)
		return nil
	}
	for i := range parents {
		viewer.Add(kind, &parents[i].ObjectMeta)
	}
	return err
}

// labelCommand returns the command that gives target the label with that value.
func labelCommand(run apiclient.Commands, target podview.Source, value hold.Protection) string {
	return run.Kubectl(target.Args("label", "--overwrite", hold.LabelProtect+"="+string(value))...)
}

// viewerFor is newViewer for pods that may be in any namespace.
func viewerFor(ctx context.Context, c *apiclient.Client, pods []*corev1.Pod) (podview.Viewer, error) {
	if len(pods) == 0 {
		return podview.New(podview.UnknownSettings()), nil
	}
	namespace := pods[0].Namespace
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Namespace != namespace }) {
		namespace = ""
	}
	return newViewer(ctx, c, namespace, pods...)
}
