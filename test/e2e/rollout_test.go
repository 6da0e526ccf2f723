//go:build e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestRolloutWaitsForTheHeldPod(t *testing.T) {
	s := newSandbox(t)
	s.create(s.newStatefulSet("web", 3))
	s.waitReady("web-0")
	s.waitReady("web-2")
	held := s.waitReady("web-1")
	shell := s.login(held)
	s.waitHeld(held)

	revision := s.changeTemplate("web")
	s.waitUpdated("web-2", revision)
	s.waitUpdated("web-0", revision)
	s.requireUntouched(held)
	var set appsv1.StatefulSet
	require.NoError(t, s.get("web", &set))
	require.NotEqual(t, revision, set.Status.CurrentRevision, "settled with a pod still outdated")

	shell.logout()
	s.waitRolledOut("web", revision)
}

func TestRolloutOfFourKeepsThreeReady(t *testing.T) {
	s := newSandbox(t)
	set := s.newStatefulSet("web", 4)
	// A slow start gives a hasty updater the time to take a second pod.
	set.Spec.Template.Spec.Containers[1].StartupProbe.InitialDelaySeconds = 3
	s.create(set)
	for i := range 4 {
		s.waitReady(fmt.Sprintf("web-%d", i))
	}

	stop := s.recordPods()
	s.waitRolledOut("web", s.changeTemplate("web"))

	fewest := 4
	var evicted []string
	for _, pods := range stop() {
		fewest = min(fewest, countReady(pods))
		for _, pod := range pods {
			if hasCondition(&pod, corev1.DisruptionTarget) && !slices.Contains(evicted, pod.Name) {
				evicted = append(evicted, pod.Name)
			}
		}
	}
	assert.Equal(t, 3, fewest, "fewest Ready pods at any moment")
	// In any order, since a pod whose tracker misses one deadline is rightly passed over for a while.
	assert.ElementsMatch(t, []string{"web-0", "web-1", "web-2", "web-3"}, evicted, "pods replaced by eviction")
}

// changeTemplate gives the set a new revision and returns its name.
func (s *sandbox) changeTemplate(name string) string {
	s.t.Helper()
	s.kubectl("set", "env", "statefulset", name, "--containers", shellContainer, "REVISION="+rand.Text())
	var revision string
	s.eventually("the new revision of "+name+" is recorded", func(c *assert.CollectT) {
		var set appsv1.StatefulSet
		require.NoError(c, s.get(name, &set))
		require.Equal(c, set.Generation, set.Status.ObservedGeneration)
		revision = set.Status.UpdateRevision
	})
	return revision
}

func (s *sandbox) waitUpdated(name, revision string) {
	s.t.Helper()
	s.eventually("pod "+name+" is Ready at revision "+revision, func(c *assert.CollectT) {
		var pod corev1.Pod
		require.NoError(c, s.get(name, &pod))
		require.Equal(c, revision, pod.Labels[appsv1.StatefulSetRevisionLabel])
		require.True(c, isReady(&pod))
	})
}

// waitRolledOut waits until every pod is Ready at the revision, and the set calls it current.
func (s *sandbox) waitRolledOut(name, revision string) {
	s.t.Helper()
	var set appsv1.StatefulSet
	require.NoError(s.t, s.get(name, &set))
	for i := *set.Spec.Replicas - 1; i >= 0; i-- {
		s.waitUpdated(fmt.Sprintf("%s-%d", name, i), revision)
	}
	s.eventually(name+" settles on revision "+revision, func(c *assert.CollectT) {
		var set appsv1.StatefulSet
		require.NoError(c, s.get(name, &set))
		require.Equal(c, revision, set.Status.CurrentRevision)
		require.Equal(c, *set.Spec.Replicas, set.Status.CurrentReplicas)
	})
}
