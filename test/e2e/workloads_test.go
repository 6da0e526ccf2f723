//go:build e2e

package e2e

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

// newDeployment returns a Deployment that is protected from all removals, not yet created.
func (s *sandbox) newDeployment(name string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{protectLabel: "all"}},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{nameLabel: name}},
			Template: s.podTemplate(name),
		},
	}
}

// startGuardedPod is startPod for a pod that is protected from all removals. It also waits until the operator
// has taken the pod on, since no delete reaches the webhook before that.
func (s *sandbox) startGuardedPod(name string) *corev1.Pod {
	s.t.Helper()
	pod := s.newPod(name)
	pod.Labels[protectLabel] = "all"
	s.create(pod)
	s.waitFree(pod)
	return s.waitReady(name)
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

// waitPods waits until the workload of that name has exactly n pods, all Ready.
func (s *sandbox) waitPods(name string, n int) []corev1.Pod {
	s.t.Helper()
	var pods corev1.PodList
	s.eventually("the pods of "+name+" are Ready", func(c *assert.CollectT) {
		require.NoError(c, s.client.List(s.t.Context(), &pods, client.MatchingLabels{nameLabel: name}))
		require.Len(c, pods.Items, n)
		require.Equal(c, n, countReady(pods.Items), "Ready pods")
	})
	return pods.Items
}

// waitGone waits until no pod has this one's name.
func (s *sandbox) waitGone(pod *corev1.Pod) {
	s.t.Helper()
	s.eventually("pod "+pod.Name+" is gone", func(c *assert.CollectT) {
		err := s.get(pod.Name, &corev1.Pod{})
		require.True(c, apierrors.IsNotFound(err), "reading it gave %v", err)
	})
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
