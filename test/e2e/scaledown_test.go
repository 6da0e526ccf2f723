//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestScaleDownTakesIdlePodsFirst(t *testing.T) {
	const doNotDisrupt = "karpenter.sh/do-not-disrupt"
	s := newExclusiveSandbox(t).under(nodeTracker)
	s.setSettings("holds: {autoscalerHints: true}")
	pool := s.newDeployment("pool", 4)
	pool.Labels = nil
	pool.Spec.Template.Labels[protectLabel] = "true"
	s.create(pool)
	busy := s.waitPods("pool", 4)[:2]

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
	s.waitPods("pool", 2)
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
