package podcache

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
)

// Only the size of a whole object limits its lists and maps, and tenants write these objects.
const (
	maxLabelBytes = 4 << 10
	maxContainers = 64
	maxPorts      = 64
	maxOwners     = 8
	maxName       = 317 // of a qualified name, which is the longest kind
)

// ownLabels are kept whatever their place among the others, which only other people's budgets select on.
var ownLabels = []string{
	hold.LabelProtect, hold.LegacyLabelProtect, hold.LabelPodUID, identity.LabelManagedBy,
	appsv1.ControllerRevisionHashLabelKey, appsv1.DefaultDeploymentUniqueLabelKey,
}

// trim drops what we never read, and bounds the rest, before an object is cached. Cached objects are
// therefore partial: they may be patched, never updated. What is kept is copied, since a part of a
// string, slice or map keeps all of it in memory.
func trim(in any) (any, error) {
	switch obj := in.(type) {
	case *corev1.Pod:
		trimPod(obj)
	case *corev1.Node:
		trimNode(obj)
	case *appsv1.StatefulSet:
		TrimMeta(&obj.ObjectMeta)
		trimSelector(obj.Spec.Selector)
		obj.Spec.Template = corev1.PodTemplateSpec{}
		obj.Spec.VolumeClaimTemplates, obj.Spec.ServiceName, obj.Spec.UpdateStrategy.RollingUpdate = nil, "", nil
	case *policyv1.PodDisruptionBudget:
		TrimMeta(&obj.ObjectMeta)
		trimSelector(obj.Spec.Selector)
		for _, amount := range []*intstr.IntOrString{obj.Spec.MinAvailable, obj.Spec.MaxUnavailable} {
			if amount != nil {
				amount.StrVal = cut(amount.StrVal, maxName) // A percentage may have any number of leading zeros.
			}
		}
		obj.Status.Conditions, obj.Status.DisruptedPods = nil, nil
	case *metav1.PartialObjectMetadata:
		TrimMeta(&obj.ObjectMeta)
	}
	return in, nil
}

// TrimMeta drops the metadata that we never read, and bounds the rest.
func TrimMeta(meta *metav1.ObjectMeta) {
	meta.ManagedFields, meta.Finalizers = nil, nil
	meta.Labels, meta.Annotations = trimLabels(meta.Labels), trimAnnotations(meta.Annotations)

	meta.OwnerReferences = first(meta.OwnerReferences, maxOwners, func(o metav1.OwnerReference) bool { return o.Controller != nil && *o.Controller })
	for i, o := range meta.OwnerReferences {
		o.APIVersion, o.Kind, o.Name, o.UID = cut(o.APIVersion, maxName), cut(o.Kind, maxName), cut(o.Name, maxName), cut(o.UID, maxName)
		meta.OwnerReferences[i] = o
	}
}

func trimAnnotations(all map[string]string) (kept map[string]string) {
	for key, value := range all {
		if limit := hold.AnnotationLimit(key); limit > 0 {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = cut(value, limit+1) // The extra byte shows that it is too long.
		}
	}
	return kept
}

func trimLabels(labels map[string]string) map[string]string {
	const overhead = 32 // of an entry in a map
	size := 0
	for key, value := range labels {
		size += overhead + len(key) + len(value)
	}
	if size <= maxLabelBytes {
		return labels
	}
	kept, size := map[string]string{}, 0
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if size += overhead + len(key) + len(labels[key]); size <= maxLabelBytes || slices.Contains(ownLabels, key) {
			kept[key] = labels[key]
		}
	}
	return kept
}

// trimSelector drops requirements, so a selector that is too large matches more pods, never fewer.
func trimSelector(selector *metav1.LabelSelector) {
	if selector == nil {
		return
	}
	selector.MatchLabels = trimLabels(selector.MatchLabels)
	var kept []metav1.LabelSelectorRequirement
	size := 0
	for _, requirement := range selector.MatchExpressions {
		const overhead = 16 // of a string
		if size += requirement.Size() + overhead*(4+len(requirement.Values)); size <= maxLabelBytes {
			kept = append(kept, requirement)
		}
	}
	selector.MatchExpressions = kept
}

func trimPod(pod *corev1.Pod) {
	TrimMeta(&pod.ObjectMeta)
	pod.Spec = corev1.PodSpec{
		NodeName:              pod.Spec.NodeName,
		HostNetwork:           pod.Spec.HostNetwork,
		HostPID:               pod.Spec.HostPID,
		ShareProcessNamespace: pod.Spec.ShareProcessNamespace,
		Containers:            trimContainers(pod, pod.Spec.Containers),
		InitContainers:        trimContainers(pod, pod.Spec.InitContainers),
	}
	pod.Status = corev1.PodStatus{
		Phase: pod.Status.Phase,
		PodIP: pod.Status.PodIP,
		Conditions: slices.Clone(slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type != corev1.PodReady && c.Type != corev1.DisruptionTarget && !strings.HasPrefix(string(c.Type), hold.Prefix)
		})),
		ContainerStatuses:          trimStatuses(pod.Status.ContainerStatuses),
		InitContainerStatuses:      trimStatuses(pod.Status.InitContainerStatuses),
		EphemeralContainerStatuses: trimStatuses(pod.Status.EphemeralContainerStatuses),
	}
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; !strings.HasPrefix(string(c.Type), hold.Prefix) {
			c.Message = "" // It may list every container.
		}
	}
}

// trimContainers keeps names, ports where hold.Address reads them, and what hold.KubeletRuns makes of probes and hooks.
func trimContainers(pod *corev1.Pod, containers []corev1.Container) []corev1.Container {
	containers = first(containers, maxContainers, func(c corev1.Container) bool { return c.Name == hold.SidecarName })
	for i, c := range containers {
		containers[i] = corev1.Container{Name: c.Name}
		if longest := hold.LongestKubeletExec(pod, &c); longest > 0 {
			containers[i].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{}}, TimeoutSeconds: int32(longest.Seconds())}
		}
		if hold.HasStartHook(&c) {
			containers[i].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{}}}
		}
		if pod.Spec.HostNetwork {
			for _, port := range c.Ports[:min(len(c.Ports), maxPorts)] {
				containers[i].Ports = append(containers[i].Ports, corev1.ContainerPort{ContainerPort: port.ContainerPort})
			}
		}
	}
	return containers
}

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	statuses = first(statuses, maxContainers, func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
	for i, s := range statuses {
		statuses[i] = corev1.ContainerStatus{Name: s.Name, ContainerID: s.ContainerID, Ready: s.Ready, State: corev1.ContainerState{Running: s.State.Running}}
	}
	return statuses
}

// first returns at most n of items, taking the preferred ones before the others.
func first[T any](items []T, n int, preferred func(T) bool) []T {
	if len(items) <= n {
		return items
	}
	kept := make([]T, 0, n)
	for _, wanted := range []bool{true, false} {
		for _, item := range items {
			if len(kept) < n && preferred(item) == wanted {
				kept = append(kept, item)
			}
		}
	}
	return kept
}

func cut[S ~string](s S, n int) S {
	if len(s) <= n {
		return s
	}
	return S(strings.Clone(string(s[:n])))
}
