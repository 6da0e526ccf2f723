package podcache

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestACachedContainerKeepsOnlyItsNameAndPorts(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "tracker", Image: "holdfast"}},
		Containers: []corev1.Container{{
			Name: "app", Env: []corev1.EnvVar{{Name: "TOKEN", Value: "secret"}}, Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 80}},
		}},
	}}
	trimPod(pod)
	assert.Equal(t, corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "tracker"}},
		Containers:     []corev1.Container{{Name: "app", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 80}}}},
	}, pod.Spec)
}
