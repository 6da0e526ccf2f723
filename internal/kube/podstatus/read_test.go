package podstatus_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

func TestAContainerOfAnyKindIsNamedByItsRuntimeID(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{
		InitContainerStatuses:      []corev1.ContainerStatus{{Name: "init", ContainerID: "cri-o://1"}},
		ContainerStatuses:          []corev1.ContainerStatus{{Name: "waiting"}, {Name: "app", ContainerID: "containerd://2"}},
		EphemeralContainerStatuses: []corev1.ContainerStatus{{Name: "debug", ContainerID: "containerd://3"}},
	}}
	names := podstatus.ContainerNames(pod)
	assert.Equal(t, map[string]string{"1": "init", "2": "app", "3": "debug"}, names)
}
