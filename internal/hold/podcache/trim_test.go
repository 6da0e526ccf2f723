package podcache

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestOnlyContainersWithTheSameNamesAndPortsAreShared(t *testing.T) {
	container := func(name, image string, ports ...int32) corev1.Container {
		c := corev1.Container{Name: name, Image: image}
		for _, port := range ports {
			c.Ports = append(c.Ports, corev1.ContainerPort{ContainerPort: port})
		}
		return c
	}
	first := trimContainers([]corev1.Container{container("a", "one", 80), container("b", "one")})
	second := trimContainers([]corev1.Container{container("a", "two", 80), container("b", "two")})
	assert.Same(t, &first[0], &second[0])

	for _, other := range [][]corev1.Container{
		{container("a", ""), container("b", "", 80)},
		{container("a", "", 8, 0), container("b", "")},
		{container("a80", ""), container("b", "")},
		{container("a", "", 80)},
	} {
		assert.Equal(t, other, trimContainers(other))
	}
}
