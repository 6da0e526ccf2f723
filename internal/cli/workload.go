package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

var (
	deploymentKind  = workloadKind(hold.KindDeployment, "deployments", "deploy")
	statefulSetKind = workloadKind(hold.KindStatefulSet, "statefulsets", "sts")
	daemonSetKind   = workloadKind(hold.KindDaemonSet, "daemonsets", "ds")
)

func workloadKind(name string, aliases ...string) *kind {
	gvk := appsv1.SchemeGroupVersion.WithKind(name)
	return &kind{
		gvk: gvk, aliases: aliases, workload: true,
		list: func(ctx context.Context, c *apiclient.Client, q apiclient.Query, name string) ([]row, error) {
			return listWorkload(ctx, c, gvk, q, name)
		},
		why: func(ctx context.Context, c *apiclient.Client, name string) (explanation, error) {
			return whyWorkload(ctx, c, podview.Source{Kind: gvk.Kind, Namespace: c.Namespace, Name: name})
		},
	}
}

// listWorkload returns the rows of a workload's pods. With no name, it returns those of every workload of the kind.
func listWorkload(ctx context.Context, c *apiclient.Client, gvk schema.GroupVersionKind, q apiclient.Query, name string) ([]row, error) {
	pods, err := podsOf(ctx, c, q, gvk.Kind, name)
	if err != nil {
		return nil, err
	}
	if len(pods) == 0 && name != "" {
		found, err := c.Metadata(ctx, gvk, q.Namespace, name)
		if err == nil && len(found) == 0 {
			err = notFoundError{podview.Source{Kind: gvk.Kind, Namespace: q.Namespace, Name: name}}
		}
		if !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	return podRows(ctx, c, q.Namespace, podview.Pointers(pods), name != "")
}

// podsOf finds a workload's pods by their owners, so that the user need not be able to read the workload.
func podsOf(ctx context.Context, c *apiclient.Client, q apiclient.Query, kind, name string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := c.Read(ctx, &list, q)
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		workload := hold.WorkloadOf(&pod)
		return workload.Kind != kind || (name != "" && workload.Name != name)
	})
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods, err
}

// notFoundError is for a workload that does not exist.
type notFoundError struct{ podview.Source }

func (e notFoundError) Error() string {
	return fmt.Sprintf("%s %q not found in namespace %s", strings.ToLower(e.Kind), e.Name, e.Namespace)
}
