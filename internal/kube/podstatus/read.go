// Package podstatus reads a pod's status, and writes our labels, annotations and conditions.
package podstatus

import (
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Condition returns pod's condition of that type, or nil. The caller must not change it.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == kind {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// IsTrue reports whether pod has that condition with status True.
func IsTrue(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	c := Condition(pod, kind)
	return c != nil && c.Status == corev1.ConditionTrue
}

// With returns a shallow copy of pod that has c, as pod will once c is written.
func With(pod *corev1.Pod, c corev1.PodCondition) *corev1.Pod {
	changed := *pod
	changed.Status.Conditions = append(slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(old corev1.PodCondition) bool { return old.Type == c.Type }), c)
	return &changed
}

// Finished reports whether all of pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Containers returns the statuses of pod's init, regular and ephemeral containers.
func Containers(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
}

// ContainerNames maps the runtime's ID of each of pod's containers, without its scheme, to its name.
func ContainerNames(pod *corev1.Pod) map[string]string {
	return maps.Collect(ContainerIDs(pod))
}

// ContainerIDs is ContainerNames without a map, for what runs at every probe.
func ContainerIDs(pod *corev1.Pod) iter.Seq2[string, string] {
	return func(yield func(id, name string) bool) {
		for _, statuses := range [...][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses} {
			for i := range statuses {
				if _, id, found := strings.Cut(statuses[i].ContainerID, "://"); found && !yield(id, statuses[i].Name) {
					return
				}
			}
		}
	}
}
