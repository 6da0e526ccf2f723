package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// maxNamespaceLists is how many namespaces are searched one by one. One list of the cluster costs less than more would.
const maxNamespaceLists = 20

// listClusterPods is listPods for all namespaces, which may have 150,000 pods. It leaves to the API server those that
// cannot have opted in, and reads the rest in pages.
func listClusterPods(ctx context.Context, c *apiclient.Client, q apiclient.Query) ([]row, error) {
	viewer := podview.New(podview.UnknownSettings())
	for _, kind := range []string{hold.KindNamespace, hold.KindDeployment, hold.KindStatefulSet, hold.KindDaemonSet} {
		if err := addParents(ctx, c, viewer, kind, "", ""); err != nil {
			return nil, err
		}
	}
	rows := map[types.NamespacedName]row{} // A pod that is enrolled meanwhile is in two lists, and the later wins.
	var readNodes, keptEnrolled bool
	add := func(object runtime.Object) error {
		pod := object.(*corev1.Pod)
		if !readNodes && podstatus.Condition(pod, hold.ConditionManual) != nil {
			if err := addParents(ctx, c, viewer, podview.KindNode, "", ""); err != nil {
				return err
			}
			readNodes = true
		}
		r, shown := podRow(c, viewer, pod, false)
		if !shown {
			return nil
		}
		// Whether the operator runs is judged from the pods that it has held, and from any one that it has enrolled.
		if podstatus.Condition(pod, hold.ConditionHeld) == nil && (keptEnrolled || !hold.Enrolled(pod)) {
			r.pod = nil
		}
		keptEnrolled = keptEnrolled || hold.Enrolled(pod)
		rows[types.NamespacedName{Namespace: r.namespace, Name: r.name}] = r
		return nil
	}
	for _, query := range candidateQueries(viewer, q) {
		if err := c.Each(ctx, &corev1.PodList{}, query, add); err != nil {
			return nil, err
		}
	}
	return slices.Collect(maps.Values(rows)), nil
}

// candidateQueries together find every pod that may have opted in. Nothing sets apart one that has done so through a
// parent and is not enrolled yet, so its namespace is searched.
func candidateQueries(viewer podview.Viewer, q apiclient.Query) (queries []apiclient.Query) {
	with := func(namespace, labels string) {
		queries = append(queries, apiclient.Query{Namespace: namespace, Labels: strings.Trim(q.Labels+","+labels, ", ")})
	}
	namespaces, complete := viewer.OptedInNamespaces()
	if !complete || len(namespaces) > maxNamespaceLists {
		return []apiclient.Query{q}
	}
	for _, namespace := range namespaces {
		with(namespace, "!"+hold.LabelPodUID+",!"+hold.LabelProtect)
	}
	with("", "!"+hold.LabelPodUID+","+hold.LabelProtect)
	with("", hold.LabelPodUID)
	return queries
}
