//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestScaleDownTakesIdlePodsFirst(t *testing.T) {
	const doNotDisrupt = "karpenter.sh/do-not-disrupt"
	s := newExclusiveSandbox(t).under(nodeTracker)
	s.setSettings("holds: {autoscalerHints: true}")
	template := s.podTemplate("pool")
	template.Labels[protectLabel] = "true"
	s.create(&appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "pool"},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(4)),
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{nameLabel: "pool"}},
			Template: template,
		},
	})
	busy := s.waitPods(4)[:2]

	var shells []session
	for _, pod := range busy {
		// Without holdfast, this cost would make the busy pods the first to go.
		s.kubectl("annotate", "pod", pod.Name, corev1.PodDeletionCost+"=-100")
		shells = append(shells, s.login(&pod))
		s.eventually(pod.Name+" has the hints", func(c *assert.CollectT) {
			var live corev1.Pod
			require.NoError(c, s.get(pod.Name, &live))
			require.Equal(c, "true", live.Annotations[doNotDisrupt])
			require.Equal(c, "false", live.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"])
		})
	}

	s.kubectl("scale", "deployment", "pool", "--replicas=2")
	s.waitPods(2)
	for i, pod := range busy {
		s.requireUntouched(&pod)
		shells[i].logout()
	}
	for _, pod := range busy {
		s.eventually(pod.Name+" has its own annotations back", func(c *assert.CollectT) {
			var live corev1.Pod
			require.NoError(c, s.get(pod.Name, &live))
			require.Equal(c, "-100", live.Annotations[corev1.PodDeletionCost])
			require.NotContains(c, live.Annotations, doNotDisrupt)
		})
	}
}

// waitPods waits until the sandbox has exactly n pods, all Ready.
func (s *sandbox) waitPods(n int) []corev1.Pod {
	s.t.Helper()
	var pods corev1.PodList
	s.eventually("the pods are Ready", func(c *assert.CollectT) {
		require.NoError(c, s.client.List(s.t.Context(), &pods))
		require.Len(c, pods.Items, n)
		require.Equal(c, n, countReady(pods.Items), "Ready pods")
	})
	return pods.Items
}
