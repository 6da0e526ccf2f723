package cli

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

// workload is one look at a Deployment, StatefulSet or DaemonSet, and its pods.
type workload struct {
	podview.Source
	// object is nil if only the pods were read.
	object client.Object
	pods   []corev1.Pod
	viewer podview.Viewer
}

func readWorkload(ctx context.Context, c *apiclient.Client, target podview.Source) (workload, error) {
	list := map[string]client.ObjectList{
		hold.KindDeployment: &appsv1.DeploymentList{}, hold.KindStatefulSet: &appsv1.StatefulSetList{}, hold.KindDaemonSet: &appsv1.DaemonSetList{},
	}[target.Kind]
	if err := c.Read(ctx, list, apiclient.Query{Namespace: target.Namespace}.Named(target.Name)); err != nil {
		return workload{}, err
	}
	found, err := meta.ExtractList(list)
	if err != nil {
		return workload{}, err
	}
	if len(found) == 0 {
		return workload{}, notFoundError{target}
	}
	object := found[0].(client.Object)
	q, err := podQuery(object)
	if err != nil {
		return workload{}, err
	}
	w, err := readPods(ctx, c, target, q)
	w.object = object
	return w, err
}

// podQuery selects the pods of a Deployment, StatefulSet or DaemonSet.
func podQuery(object client.Object) (apiclient.Query, error) {
	var labels *metav1.LabelSelector
	switch object := object.(type) {
	case *appsv1.Deployment:
		labels = object.Spec.Selector
	case *appsv1.StatefulSet:
		labels = object.Spec.Selector
	case *appsv1.DaemonSet:
		labels = object.Spec.Selector
	}
	selector, err := metav1.LabelSelectorAsSelector(labels)
	if err != nil {
		return apiclient.Query{}, err
	}
	return apiclient.Query{Namespace: object.GetNamespace(), Labels: selector.String()}, nil
}

func readPods(ctx context.Context, c *apiclient.Client, target podview.Source, q apiclient.Query) (w workload, err error) {
	w.Source = target
	if w.pods, err = podsOf(ctx, c, q, target.Kind, target.Name); err != nil {
		return w, err
	}
	w.viewer, err = newViewer(ctx, c, target.Namespace, podview.Pointers(w.pods)...)
	return w, err
}

// progress describes the rollout, whether holdfast or Kubernetes carries it out.
func (w workload) progress(ctx context.Context, c *apiclient.Client) (progress, error) {
	if set, isSet := w.object.(*appsv1.StatefulSet); isSet && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return onDeleteProgress(ctx, c, w, set)
	}
	return nativeProgress(w, c.Commands(), c.Now()), nil
}

// workloadFollower reads the progress of one kind of workload again and again.
type workloadFollower struct {
	kind string
	// heldAt is when a held pod last explained the wait.
	heldAt time.Time
}

func (f *workloadFollower) read(ctx context.Context, c *apiclient.Client, monitor *liveness.Monitor, name string) (progress, error) {
	w, err := readWorkload(ctx, c, podview.Source{Kind: f.kind, Namespace: c.Namespace, Name: name})
	if err != nil {
		return progress{}, err
	}
	p, err := w.progress(ctx, c)
	if err != nil || p.done {
		return p, err
	}
	if err := f.failure(p, time.Now()); err != nil {
		return p, err
	}
	if p.outage != nil {
		if operator := monitor.Check(ctx, podview.Pointers(w.pods)...); operator.Suspect() {
			p.lines = append(p.lines, p.outage(operator)...)
		}
	}
	return p, nil
}

// failure overlooks a missed progress deadline for a while after a hold, because the held pod may be gone
// before its Deployment's status says that the rollout has moved.
func (f *workloadFollower) failure(p progress, now time.Time) error {
	if p.held {
		f.heldAt = now
	}
	if now.Sub(f.heldAt) < resumeGrace {
		return nil
	}
	return p.failure
}
