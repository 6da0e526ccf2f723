package hold_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// ownedPod returns an enrolled pod of the named controller.
func ownedPod(kind, name string) *corev1.Pod {
	pod := podWith(text{})
	pod.Labels = text{hold.LabelPodUID: string(pod.UID), appsv1.DefaultDeploymentUniqueLabelKey: "5f6d"}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: "owner", Controller: new(true)}}
	return pod
}

func labelled(value string) *metav1.ObjectMeta {
	meta := &metav1.ObjectMeta{UID: "owner"}
	if value != "" {
		meta.Labels = text{hold.LabelProtect: value}
	}
	return meta
}

func TestWorkloadOf(t *testing.T) {
	assert.Equal(t, "deployment/my-web", hold.WorkloadOf(ownedPod("ReplicaSet", "my-web-5f6d")).String())
	assert.Equal(t, "daemonset/agent", hold.WorkloadOf(ownedPod("DaemonSet", "agent")).String())
	assert.Zero(t, hold.WorkloadOf(ownedPod("ReplicaSet", "by-hand")))
	foreign := ownedPod("StatefulSet", "db")
	foreign.OwnerReferences[0].APIVersion = "apps.kruise.io/v1beta1"
	assert.Zero(t, hold.WorkloadOf(foreign))
}

func TestTheNearestLabelWins(t *testing.T) {
	for _, c := range []struct {
		pod, workload, namespace string
		want                     hold.Protection
		from                     string
	}{
		{"", "", "", "", ""},
		{"", "", "All", hold.ProtectAll, "Namespace"},
		{"", "true", "all", hold.ProtectEvictions, "Deployment"},
		{"", "false", "all", hold.ProtectNothing, "Deployment"},
		{"all", "false", "false", hold.ProtectAll, "Pod"},
		{"false", "all", "all", hold.ProtectNothing, "Pod"},
		{"typo", "typo", "true", hold.ProtectEvictions, "Namespace"},
	} {
		pod := ownedPod("ReplicaSet", "web-5f6d")
		if c.pod != "" {
			pod.Labels[hold.LabelProtect] = c.pod
		}
		m := hold.MembershipOf(pod, hold.Parents{Workload: labelled(c.workload), Namespace: labelled(c.namespace)})
		assert.Equal(t, []any{c.want, c.from, c.want.On()}, []any{m.Protection, m.From, m.Managed}, c)
		assert.Equal(t, c.want == hold.ProtectAll, hold.OptionsFor(pod, m, settings.Default()).GuardsDeletes, c)
	}
}

func TestAStatefulSetsRolloutSeesAPodThatHasOptedOut(t *testing.T) {
	pod := ownedPod("StatefulSet", "db")
	pod.Labels[hold.LabelProtect] = "false"
	m := hold.MembershipOf(pod, hold.Parents{Workload: labelled("all")})
	options := hold.OptionsFor(pod, m, settings.Default())
	assert.True(t, m.Managed)
	assert.NotEmpty(t, options.Released)
	assert.False(t, options.GuardsDeletes)
}

func TestWhatAWorkloadPassedOnOutlastsIt(t *testing.T) {
	for note, want := range map[string]hold.Protection{
		`{"holdfast.dev/idle-timeout": "2h"}`:                                hold.ProtectEvictions,
		`{"holdfast.dev/idle-timeout": "2h", "holdfast.dev/protect": "all"}`: hold.ProtectAll,
		`{"holdfast.dev/idle-timeout": "2h", "holdfast.dev/protect": ""}`:    "",
	} {
		pod := ownedPod("StatefulSet", "db")
		pod.Annotations[hold.Prefix+"inherited"] = note
		m := hold.MembershipOf(pod, hold.Parents{Workload: &metav1.ObjectMeta{UID: "a later one"}})
		assert.Equal(t, want, m.Protection, note)
		assert.Equal(t, 2*time.Hour, hold.OptionsFor(pod, m, settings.Default()).IdleTimeout)
		assert.False(t, hold.MembershipOf(pod, hold.Parents{Workload: labelled("")}).Managed, "the workload is there, and has opted out")
	}
}
