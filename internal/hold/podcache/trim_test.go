package podcache

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

func TestACachedContainerKeepsItsNameAndOnTheHostNetworkItsPorts(t *testing.T) {
	ports := []corev1.ContainerPort{{Name: "http", ContainerPort: 80}}
	for hostNetwork, want := range map[bool][]corev1.ContainerPort{true: {{ContainerPort: 80}}, false: nil} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			HostNetwork:    hostNetwork,
			InitContainers: []corev1.Container{{Name: "tracker", Image: "holdfast"}},
			Containers:     []corev1.Container{{Name: "app", Env: []corev1.EnvVar{{Name: "TOKEN", Value: "secret"}}, Ports: ports}},
		}}
		trimPod(pod)
		assert.Equal(t, corev1.PodSpec{
			HostNetwork: hostNetwork, InitContainers: []corev1.Container{{Name: "tracker"}}, Containers: []corev1.Container{{Name: "app", Ports: want}},
		}, pod.Spec)
	}
}

func TestWhateverATenantWritesACachedObjectIsSmall(t *testing.T) {
	huge := strings.Repeat("x", 250_000)
	meta := metav1.ObjectMeta{Labels: map[string]string{hold.LabelPodUID: "uid"}, Annotations: map[string]string{hold.Prefix + "x": huge}}
	for _, key := range append(hold.Annotations(), corev1.PodDeletionCost) {
		meta.Annotations[key] = huge
	}
	var selector metav1.LabelSelector
	var containers []corev1.Container
	for i := range 5000 {
		name := fmt.Sprint("a-", i)
		meta.Labels[name], meta.Annotations[hold.Prefix+name] = name, name
		meta.Finalizers = append(meta.Finalizers, name)
		meta.OwnerReferences = append(meta.OwnerReferences, metav1.OwnerReference{Name: huge})
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: name, Values: []string{name}})
		containers = append(containers, corev1.Container{Name: name, Ports: make([]corev1.ContainerPort, 100)})
	}
	selector.MatchLabels = meta.Labels
	meta.OwnerReferences = append(meta.OwnerReferences, metav1.OwnerReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", Controller: new(true)})
	pod := &corev1.Pod{ObjectMeta: *meta.DeepCopy(), Spec: corev1.PodSpec{Containers: append(containers, corev1.Container{Name: hold.SidecarName})}}

	for _, obj := range []interface{ Size() int }{
		pod,
		&metav1.PartialObjectMetadata{ObjectMeta: *meta.DeepCopy()},
		&appsv1.StatefulSet{ObjectMeta: *meta.DeepCopy(), Spec: appsv1.StatefulSetSpec{Selector: selector.DeepCopy(), ServiceName: huge}},
		&policyv1.PodDisruptionBudget{ObjectMeta: *meta.DeepCopy(), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector.DeepCopy(), MinAvailable: new(intstr.FromString(huge))}},
	} {
		_, _ = trim(obj)
		assert.Less(t, obj.Size(), 36<<10, "%T", obj)
	}
	assert.NotContains(t, pod.Annotations, hold.Prefix+"x")
	assert.Equal(t, "uid", pod.Labels[hold.LabelPodUID])
	assert.Equal(t, "db", hold.OwningSet(pod).Name)
	options := hold.OptionsFor(pod, hold.Membership{}, settings.Default())
	assert.Equal(t, hold.SidecarName, options.Sidecar)
	assert.Contains(t, strings.Join(options.Problems, "\n"), "use at most 512 bytes", "a value that was cut is not taken for a whole one")
}
