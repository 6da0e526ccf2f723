package hold_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

type text = map[string]string

func podWith(annotations text, containers ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "dev", UID: "0123456789", Annotations: annotations}}
	pod.Spec.ShareProcessNamespace = new(true)
	for _, name := range containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: name})
	}
	return pod
}

func TestOptedIn(t *testing.T) {
	for value, want := range map[string]bool{"true": true, "True": true, "TRUE": true, "false": false} {
		on, err := hold.OptedIn(&metav1.ObjectMeta{Labels: text{hold.LabelProtect: value}})
		require.NoError(t, err)
		assert.Equal(t, want, on, value)
	}
	_, err := hold.OptedIn(&metav1.ObjectMeta{Labels: text{hold.LabelProtect: "yes"}})
	assert.ErrorContains(t, err, `holdfast.dev/protect is "yes"`)

	legacy := metav1.ObjectMeta{Labels: text{"login-protector.cybozu.io/protect": "true"}}
	on, _ := hold.OptedIn(&appsv1.StatefulSet{ObjectMeta: legacy})
	assert.True(t, on)
	on, _ = hold.OptedIn(&corev1.Pod{ObjectMeta: legacy})
	assert.False(t, on, "login-protector's label means nothing on a pod")
}

func TestOptionsFor(t *testing.T) {
	native := podWith(nil, "app")
	native.Spec.InitContainers = []corev1.Container{{Name: "holdfast-tracker"}}
	unshared := podWith(nil, "holdfast-tracker")
	unshared.Spec.ShareProcessNamespace = nil

	for name, c := range map[string]struct {
		pod              *corev1.Pod
		onSet            text
		sidecar, problem string
		port             int
		released         bool
	}{
		"defaults":       {pod: podWith(nil, "app", "holdfast-tracker"), sidecar: "holdfast-tracker", port: 8080},
		"native sidecar": {pod: native, sidecar: "holdfast-tracker", port: 8080},
		"no sidecar":     {pod: podWith(nil, "app"), port: 8080},
		"login-protector defaults": {
			pod: podWith(text{"login-protector.cybozu.io/no-pdb": "true"}, "local-session-tracker"), sidecar: "local-session-tracker", port: 8080, released: true},
		"login-protector annotations": {
			pod:   podWith(nil, "side"),
			onSet: text{"login-protector.cybozu.io/tracker-name": "side", "login-protector.cybozu.io/tracker-port": "9090"}, sidecar: "side", port: 9090},
		"the pod wins": {
			pod: podWith(text{hold.AnnotationTrackerPort: "1"}), onSet: text{hold.AnnotationTrackerPort: "2"}, port: 1},
		"a port cannot carry a host": {
			pod: podWith(text{hold.AnnotationTrackerPort: "80@example.com/"}), port: 8080, problem: "use a port from 1 to 65535"},
		"port out of range": {pod: podWith(text{hold.AnnotationTrackerPort: "65536"}), port: 8080, problem: "use a port"},
		"missing container": {pod: podWith(text{hold.AnnotationTrackerName: "typo"}), port: 8080, problem: "no container of that name"},
		"unclear release":   {pod: podWith(text{hold.AnnotationRelease: "please"}), port: 8080, problem: `release is "please"`},
		"release on a set":  {pod: podWith(nil), onSet: text{hold.AnnotationRelease: "true"}, port: 8080, problem: "put it on the pod"},
		"blind sidecar":     {pod: unshared, sidecar: "holdfast-tracker", port: 8080, problem: "shareProcessNamespace"},
	} {
		t.Run(name, func(t *testing.T) {
			o := hold.OptionsFor(c.pod, hold.MembershipOf(c.pod, hold.Parents{Workload: &metav1.ObjectMeta{Annotations: c.onSet}}), settings.Default())
			assert.Equal(t, c.sidecar, o.Sidecar)
			assert.Equal(t, c.port, o.Port)
			assert.Equal(t, c.released, o.Released != "")
			if c.problem == "" {
				assert.Empty(t, o.Problems)
			} else {
				assert.Contains(t, strings.Join(o.Problems, "\n"), c.problem)
			}
		})
	}
}

func TestPerPodDurationsStayWithinTheMaximum(t *testing.T) {
	for value, c := range map[string]struct {
		want    time.Duration
		problem string
	}{
		"90m":   {want: 90 * time.Minute},
		"1d":    {want: 24 * time.Hour},
		"2d":    {want: 24 * time.Hour, problem: "maximum of 24h"},
		"5":     {want: time.Hour, problem: "no unit"},
		"0s":    {want: time.Hour, problem: "at least 1s"},
		"-100h": {want: time.Hour, problem: "at least 1s"},
	} {
		o := hold.OptionsFor(podWith(text{hold.AnnotationDrainDeadline: value, hold.AnnotationIdleTimeout: value}), hold.Membership{}, settings.Default())
		assert.Equal(t, c.want, o.DrainDeadline, value)
		assert.Equal(t, c.want, o.IdleTimeout, value)
		assert.Equal(t, c.problem == "", len(o.Problems) == 0, value)
		assert.Contains(t, strings.Join(o.Problems, ""), c.problem)
	}

	lowered := settings.Default()
	lowered.Holds.MaxDrainDeadline = time.Minute
	assert.Equal(t, time.Minute, hold.OptionsFor(podWith(nil), hold.Membership{}, lowered).DrainDeadline)
}

func TestABusyProbeStaysOnItsPod(t *testing.T) {
	for value, want := range map[string]string{
		"8888/busy":                "http://127.0.0.9:8888/busy",
		"8888":                     "http://127.0.0.9:8888/",
		"8888/a/b?c=d":             "http://127.0.0.9:8888/a/b?c=d",
		"8888//example.com/":       "http://127.0.0.9:8888//example.com/",
		"8888/a%20b%2Fc?d=e%20f":   "http://127.0.0.9:8888/a%20b%2Fc?d=e%20f",
		"8888/100%":                "",
		"8888@example.com/":        "",
		"example.com:80/busy":      "",
		"http://example.com/":      "",
		"8888/a HTTP/1.1\r\nHost:": "",
	} {
		pod := podWith(text{hold.AnnotationBusyProbe: value})
		pod.Status.PodIP = "127.0.0.9"
		o := hold.OptionsFor(pod, hold.Membership{}, settings.Default())
		url, err := o.BusyProbe.URL(pod)
		require.NoError(t, err)
		assert.Equal(t, want, url, value)
		assert.Equal(t, want == "", len(o.Problems) == 1, value)
	}
}

func TestAHostNetworkPodCanNameOnlyItsOwnPorts(t *testing.T) {
	pod := podWith(nil, "app")
	pod.Spec.HostNetwork, pod.Status.PodIP = true, "::1"
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 9000}}

	_, err := hold.Address(pod, 10250)
	assert.ErrorContains(t, err, "no container declares port 10250")
	address, err := hold.Address(pod, 9000)
	require.NoError(t, err)
	assert.Equal(t, "[::1]:9000", address.String())
}

func TestBudgetNamesAreValidForAnyPodName(t *testing.T) {
	for _, name := range []string{"a", strings.Repeat("a", 253), strings.Repeat("a", 199) + ".b"} {
		pod := podWith(nil)
		pod.Name = name
		assert.Empty(t, validation.IsDNS1123Subdomain(hold.Budget(pod, 4).Name))
	}
}

func TestBudgetOwner(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*policyv1.PodDisruptionBudget)
		ours bool
	}{
		"as made":            {func(*policyv1.PodDisruptionBudget) {}, true},
		"labels removed":     {func(b *policyv1.PodDisruptionBudget) { b.Labels = nil }, true},
		"selector removed":   {func(b *policyv1.PodDisruptionBudget) { b.Spec.Selector = nil }, true},
		"no owner":           {func(b *policyv1.PodDisruptionBudget) { b.OwnerReferences = nil }, false},
		"another operator's": {func(b *policyv1.PodDisruptionBudget) { b.Labels, b.Spec.Selector = nil, &metav1.LabelSelector{} }, false},
	} {
		budget := hold.Budget(podWith(nil), 0)
		c.edit(budget)
		assert.Equal(t, c.ours, hold.BudgetOwner(budget) != nil, name)
	}
}
