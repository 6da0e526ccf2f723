// Package owner asks a pod's ReplicaSet, StatefulSet or DaemonSet whether it wants the pod gone. Their controllers
// back off for up to 1,000 s after refused deletes, so their silence does not show that a rollout was undone.
package owner

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// revision is where the Deployment controller numbers each ReplicaSet, and gives the latest number on the Deployment.
const revision = "deployment.kubernetes.io/revision"

// maxRevisions is ten times the history that a DaemonSet keeps by default.
const maxRevisions = 100

// Name returns what people know pod's owner as, such as "deployment/web", or "" if it has none.
func Name(pod *corev1.Pod) string {
	if workload := hold.WorkloadOf(pod); workload.Kind != "" {
		return workload.String()
	}
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		return hold.Workload{Kind: ref.Kind, Name: ref.Name}.String()
	}
	if len(pod.OwnerReferences) > 0 {
		return hold.Workload{Kind: pod.OwnerReferences[0].Kind, Name: pod.OwnerReferences[0].Name}.String()
	}
	return ""
}

// Known reports whether pod's controller is one that Wants can ask.
func Known(pod *corev1.Pod) bool { return emptyOwner(pod) != nil }

func emptyOwner(pod *corev1.Pod) client.Object {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil || ref.APIVersion != appsv1.SchemeGroupVersion.String() {
		return nil
	}
	switch ref.Kind {
	case "ReplicaSet":
		return &appsv1.ReplicaSet{}
	case hold.KindStatefulSet:
		return &appsv1.StatefulSet{}
	case hold.KindDaemonSet:
		return &appsv1.DaemonSet{}
	}
	return nil
}

// Stands reports whether pod's controller is Known, exists, and is not being deleted.
func Stands(ctx context.Context, live client.Reader, pod *corev1.Pod) (bool, error) {
	obj, err := standing(ctx, live, pod)
	return obj != nil, err
}

func standing(ctx context.Context, live client.Reader, pod *corev1.Pod) (client.Object, error) {
	obj := emptyOwner(pod)
	if obj == nil {
		return nil, nil
	}
	ref := metav1.GetControllerOfNoCopy(pod)
	if err := live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: ref.Name}, obj); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("get %s %s: %w", ref.Kind, ref.Name, err)
	}
	if obj.GetUID() != ref.UID || obj.GetDeletionTimestamp() != nil {
		return nil, nil
	}
	return obj, nil
}

// Wants returns hold.CauseRollout or hold.CauseScaleDown, or "" if the owner has no wish to delete pod.
// sure is false while its status is behind its spec, and once it is being deleted itself.
func Wants(ctx context.Context, live client.Reader, pod *corev1.Pod) (cause hold.Cause, sure bool, err error) {
	obj, err := standing(ctx, live, pod)
	if obj == nil {
		return "", !Known(pod), err
	}
	var observed int64
	switch owner := obj.(type) {
	case *appsv1.ReplicaSet:
		cause, err = ofReplicaSet(ctx, live, owner)
		observed = owner.Status.ObservedGeneration
	case *appsv1.StatefulSet:
		cause, observed = ofStatefulSet(owner, pod), owner.Status.ObservedGeneration
	case *appsv1.DaemonSet:
		cause, err = ofDaemonSet(ctx, live, owner, pod)
		observed = owner.Status.ObservedGeneration
	}
	return cause, observed >= obj.GetGeneration(), err
}

// ofReplicaSet counts all of an outdated set's pods as wanted. The set shrinks in steps, and between two of them
// it has no pod too many.
func ofReplicaSet(ctx context.Context, live client.Reader, set *appsv1.ReplicaSet) (hold.Cause, error) {
	var deployment appsv1.Deployment
	if ref := metav1.GetControllerOfNoCopy(set); ref != nil && ref.Kind == hold.KindDeployment {
		if err := live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: ref.Name}, &deployment); client.IgnoreNotFound(err) != nil {
			return "", fmt.Errorf("get Deployment %s: %w", ref.Name, err)
		}
	}
	surplus := set.Status.Replicas > ptr.Deref(set.Spec.Replicas, 1)
	outdated := deployment.UID != "" && deployment.Annotations[revision] != set.Annotations[revision]
	// Recreate makes no new revision until the old pods have gone.
	recreating := deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && ptr.Deref(deployment.Spec.Replicas, 1) > ptr.Deref(set.Spec.Replicas, 1)
	switch {
	case outdated && !deployment.Spec.Paused, surplus && (outdated || recreating):
		return hold.CauseRollout, nil
	case surplus:
		return hold.CauseScaleDown, nil
	}
	return "", nil
}

func ofStatefulSet(set *appsv1.StatefulSet, pod *corev1.Pod) hold.Cause {
	ordinal, _ := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	index := ordinal - int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	partition := ptr.Deref(ptr.Deref(set.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0)
	switch {
	case index < 0 || index >= int(ptr.Deref(set.Spec.Replicas, 1)):
		return hold.CauseScaleDown
	case set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType || index < int(partition):
		return ""
	case pod.Labels[appsv1.ControllerRevisionHashLabelKey] != set.Status.UpdateRevision:
		return hold.CauseRollout
	}
	return ""
}

// ofDaemonSet lists the set's revisions, since its status names none. It does not say which pods run where
// they should not either, so a pod that was wanted for a rollout is not taken for one of those.
func ofDaemonSet(ctx context.Context, live client.Reader, set *appsv1.DaemonSet, pod *corev1.Pod) (hold.Cause, error) {
	var revisions appsv1.ControllerRevisionList
	if err := live.List(ctx, &revisions, client.InNamespace(set.Namespace), client.MatchingLabels(set.Spec.Template.Labels), client.Limit(maxRevisions)); err != nil {
		return "", fmt.Errorf("list the revisions of DaemonSet %s: %w", set.Name, err)
	}
	var latest appsv1.ControllerRevision
	for _, each := range revisions.Items {
		if metav1.IsControlledBy(&each, set) && each.Revision > latest.Revision {
			latest = each
		}
	}
	const hash = appsv1.ControllerRevisionHashLabelKey
	switch {
	case set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType && latest.Labels[hash] != pod.Labels[hash]:
		return hold.CauseRollout, nil
	case set.Status.NumberMisscheduled > 0 && !waitsForRollout(pod):
		return hold.CauseScaleDown, nil
	}
	return "", nil
}

func waitsForRollout(pod *corev1.Pod) bool {
	c := podstatus.Condition(pod, hold.ConditionDelete)
	return c != nil && hold.Cause(c.Reason) == hold.CauseRollout
}
