package podcache_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
)

// Without the set's busy probe, a busy pod with no terminal would read as idle.
func TestAPodKeepsItsSetsBusyProbeWhileTheCacheLacksTheSet(t *testing.T) {
	set := fakepods.Set("db", 1)
	set.Annotations = map[string]string{hold.AnnotationBusyProbe: "8888/busy"}
	pod := fakepods.PodOf(set, 0, "new")
	pod.Status.PodIP = "127.0.0.9"
	pod.Annotations = map[string]string{hold.Prefix + "inherited": `{"holdfast.dev/busy-probe": "8888/busy"}`}
	c := fakepods.New(t, pod)
	require.NoError(t, c.API.Create(t.Context(), set))

	at, err := c.Cache.Locate(t.Context(), pod)
	require.NoError(t, err)
	assert.Equal(t, "http://127.0.0.9:8888/busy", at.BusyURL)

	c.Sync()
	_, err = c.Cache.Locate(t.Context(), pod)
	require.NoError(t, err)
	assert.Zero(t, c.Calls.Load(), "an ordinary poll makes no API call")
}

func TestOneSourceThatCannotBeLocatedDoesNotHideTheOther(t *testing.T) {
	pod := fakepods.Pod("dev")
	pod.Annotations = map[string]string{hold.AnnotationBusyProbe: "8888/busy"}
	pod.Status.PodIP = "127.0.0.9"
	pod.Spec.Containers = []corev1.Container{{Name: "app"}, {Name: hold.SidecarName, Ports: []corev1.ContainerPort{{ContainerPort: 8080}}}}
	c := fakepods.New(t, pod)

	at, err := c.Cache.Locate(t.Context(), pod)
	require.ErrorContains(t, err, "set shareProcessNamespace: true", "a sidecar that sees only itself is no proof of idleness")
	assert.Equal(t, "127.0.0.9:8080", at.Sidecar.String())
	assert.Equal(t, "http://127.0.0.9:8888/busy", at.BusyURL)

	pod.Spec.ShareProcessNamespace, pod.Spec.HostNetwork = new(true), true
	at, err = c.Cache.Locate(t.Context(), pod)
	require.ErrorContains(t, err, "no container declares port 8888")
	assert.Equal(t, "127.0.0.9:8080", at.Sidecar.String())
}
