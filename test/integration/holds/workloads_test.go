package holds

import (
	"fmt"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

func template(labels text) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec: corev1.PodSpec{
			ShareProcessNamespace: new(true),
			Containers: []corev1.Container{
				{Name: "app", Image: "app:1"},
				{Name: hold.SidecarName, Image: "holdfast:dev", Command: []string{"/holdfast-tracker"}},
			},
		},
	}
}

func protectedPod(name string) *corev1.Pod {
	t := template(text{"app": name, hold.LabelProtect: "true"})
	t.Name = name
	return &corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}
}

func plainPod(name string) *corev1.Pod {
	pod := protectedPod(name)
	delete(pod.Labels, hold.LabelProtect)
	return pod
}

// guardedDeployment opts in to everything through its own label only.
func guardedDeployment(name string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: text{hold.LabelProtect: "all"}},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: text{"app": name}}, Template: template(text{"app": name})},
	}
}

// protectedSet opts in through its own label only.
func protectedSet(name string, replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: text{hold.LabelProtect: "true"}},
		Spec: appsv1.StatefulSetSpec{
			Replicas:       &replicas,
			Selector:       &metav1.LabelSelector{MatchLabels: text{"app": name}},
			Template:       template(text{"app": name}),
			UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		},
	}
}

func teamBudget(name, app string, minAvailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(minAvailable)),
			Selector:     &metav1.LabelSelector{MatchLabels: text{"app": app}},
		},
	}
}

// runSet creates set and returns its pods once they are ready.
func (s *space) runSet(set *appsv1.StatefulSet) []*corev1.Pod {
	s.Helper()
	s.Create(set)
	pods := make([]*corev1.Pod, *set.Spec.Replicas)
	for i := range pods {
		pods[i] = s.readyPod(fmt.Sprintf("%s-%d", set.Name, i))
	}
	return pods
}

func (s *space) setImage(set client.Object, image string) {
	s.Helper()
	patch := fmt.Appendf(nil, `{"spec": {"template": {"spec": {"containers": [{"name": "app", "image": %q}]}}}}`, image)
	require.NoError(s, api.Patch(s.Context(), set, client.RawPatch(types.StrategicMergePatchType, patch)))
}

func (s *space) runs(pod, image string) bool {
	s.Helper()
	containers := s.pod(pod).Spec.Containers
	return len(containers) > 0 && containers[0].Image == image
}

// intact reports whether pod has been neither replaced nor marked for deletion.
func (s *space) intact(pod *corev1.Pod) bool {
	s.Helper()
	now := s.pod(pod.Name)
	return now.UID == pod.UID && now.DeletionTimestamp == nil
}

func (s *space) awaitRolledOut(set *appsv1.StatefulSet) {
	s.Helper()
	s.Eventually("the rollout to settle", func() bool {
		var now appsv1.StatefulSet
		s.Get(set.Name, &now)
		return now.Status.ObservedGeneration == now.Generation && now.Status.CurrentRevision == now.Status.UpdateRevision &&
			now.Status.CurrentReplicas == *now.Spec.Replicas && now.Status.ReadyReplicas == *now.Spec.Replicas
	})
}
