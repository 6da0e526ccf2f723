package podcache

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// trim drops what we never read, before an object is cached. Cached objects are therefore partial:
// they may be patched, never updated.
func trim(in any) (any, error) {
	switch obj := in.(type) {
	case *corev1.Pod:
		trimMeta(&obj.ObjectMeta)
		trimPod(obj)
	case *appsv1.StatefulSet:
		trimMeta(&obj.ObjectMeta)
		obj.Spec.Template = corev1.PodTemplateSpec{}
		obj.Spec.VolumeClaimTemplates = nil
	case *policyv1.PodDisruptionBudget:
		trimMeta(&obj.ObjectMeta)
		obj.Status = policyv1.PodDisruptionBudgetStatus{ExpectedPods: obj.Status.ExpectedPods}
	case *metav1.PartialObjectMetadata:
		trimMeta(&obj.ObjectMeta)
	}
	return in, nil
}

func trimMeta(meta *metav1.ObjectMeta) {
	meta.ManagedFields = nil
	maps.DeleteFunc(meta.Annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, hold.Prefix) && !strings.HasPrefix(key, hold.LegacyPrefix) && !hold.IsHint(key)
	})
}

func trimPod(pod *corev1.Pod) {
	pod.Spec = corev1.PodSpec{
		NodeName:              pod.Spec.NodeName,
		HostNetwork:           pod.Spec.HostNetwork,
		HostPID:               pod.Spec.HostPID,
		ShareProcessNamespace: pod.Spec.ShareProcessNamespace,
		Containers:            trimContainers(pod.Spec.Containers),
		InitContainers:        trimContainers(pod.Spec.InitContainers),
	}
	pod.Status = corev1.PodStatus{
		Phase: pod.Status.Phase,
		PodIP: pod.Status.PodIP,
		Conditions: slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type != corev1.PodReady && !strings.HasPrefix(string(c.Type), hold.Prefix)
		}),
		ContainerStatuses:          trimStatuses(pod.Status.ContainerStatuses),
		InitContainerStatuses:      trimStatuses(pod.Status.InitContainerStatuses),
		EphemeralContainerStatuses: trimStatuses(pod.Status.EphemeralContainerStatuses),
	}
}

// trimContainers keeps names and ports.
func trimContainers(containers []corev1.Container) []corev1.Container {
	for i, c := range containers {
		containers[i] = corev1.Container{Name: c.Name, Ports: c.Ports}
	}
	return containers
}

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	for i, s := range statuses {
		statuses[i] = corev1.ContainerStatus{Name: s.Name, ContainerID: s.ContainerID, Ready: s.Ready, State: corev1.ContainerState{Running: s.State.Running}}
	}
	return statuses
}
