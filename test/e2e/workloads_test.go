//go:build e2e

package e2e

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	protectLabel   = "holdfast.dev/protect"
	shellContainer = "shell"
)

// podTemplate is a shell container and then, unless the node tracker covers it, a sidecar. It does not opt in.
func (s *sandbox) podTemplate(name string) corev1.PodTemplateSpec {
	restricted := &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{nameLabel: name, sandboxLabel: s.namespace}},
		Spec: corev1.PodSpec{
			ShareProcessNamespace:         new(true),
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: new(int64(2)),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				RunAsUser:      new(int64(1000)), // shared, so that the shell may signal the tracker
				RunAsGroup:     new(int64(1000)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name:            shellContainer,
				Image:           target.workloadImage,
				SecurityContext: restricted,
			}, {
				Name:            "holdfast-tracker",
				Image:           target.image,
				Command:         []string{"/holdfast-tracker"},
				SecurityContext: restricted,
				StartupProbe: &corev1.Probe{
					ProbeHandler:     corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/readyz", Port: intstr.FromInt32(8080)}},
					PeriodSeconds:    1,
					FailureThreshold: 120,
				},
			}},
		},
	}
	if s.tracker == nodeTracker {
		template.Spec.ShareProcessNamespace = nil
		template.Spec.Containers = template.Spec.Containers[:1]
	}
	return template
}

// newPod returns an opted-in bare pod, not yet created.
func (s *sandbox) newPod(name string) *corev1.Pod {
	template := s.podTemplate(name)
	template.Labels[protectLabel] = "true"
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: template.Labels}, Spec: template.Spec}
}

// newStatefulSet returns an opted-in OnDelete set, not yet created.
func (s *sandbox) newStatefulSet(name string, replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{protectLabel: "true"}},
		Spec: appsv1.StatefulSetSpec{
			Replicas: &replicas,
			// Parallel starts faster, and leaves it to holdfast alone to keep a rollout in step.
			PodManagementPolicy: appsv1.ParallelPodManagement,
			UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
			Selector:            &metav1.LabelSelector{MatchLabels: map[string]string{nameLabel: name}},
			Template:            s.podTemplate(name),
		},
	}
}

// startPod creates an opted-in bare pod and waits until it is Ready.
func (s *sandbox) startPod(name string) *corev1.Pod {
	s.t.Helper()
	s.create(s.newPod(name))
	return s.waitReady(name)
}

func (s *sandbox) waitReady(name string) *corev1.Pod {
	s.t.Helper()
	var ready *corev1.Pod
	s.eventually("pod "+name+" is Ready", func(c *assert.CollectT) {
		pod := &corev1.Pod{}
		require.NoError(c, s.get(name, pod))
		require.True(c, isReady(pod), "conditions: %v", pod.Status.Conditions)
		ready = pod
	})
	return ready
}

// requireUntouched fails if the pod was replaced or is being deleted.
func (s *sandbox) requireUntouched(pod *corev1.Pod) {
	s.t.Helper()
	var live corev1.Pod
	require.NoError(s.t, s.get(pod.Name, &live))
	require.Equal(s.t, pod.UID, live.UID, "pod %s was replaced", pod.Name)
	require.Nil(s.t, live.DeletionTimestamp, "pod %s is being deleted", pod.Name)
}

// isReady counts a terminating pod as unready, as Services do.
func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && hasCondition(pod, corev1.PodReady)
}

func countReady(pods []corev1.Pod) int {
	n := 0
	for i := range pods {
		if isReady(&pods[i]) {
			n++
		}
	}
	return n
}

func hasCondition(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return conditionOf(pod, kind).Status == corev1.ConditionTrue
}

// conditionOf returns the zero value if the pod has no such condition.
func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}
