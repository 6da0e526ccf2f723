package holds

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// watchDisruption follows every change to the pods. Its result gives the order in which they were
// deleted, and the fewest that were ready at any moment.
func (s *space) watchDisruption() func() (order []string, fewestReady int) {
	s.Helper()
	var list corev1.PodList
	require.NoError(s, api.List(s.Context(), &list, client.InNamespace(s.Namespace)))
	from := &client.ListOptions{Namespace: s.Namespace}
	from.Raw = from.AsListOptions()
	from.Raw.ResourceVersion = list.ResourceVersion
	changes, err := api.Watch(s.Context(), &corev1.PodList{}, from)
	require.NoError(s, err)

	ready := map[string]bool{}
	for _, pod := range list.Items {
		ready[pod.Name] = true
	}
	var order []string
	fewest, done := len(ready), make(chan struct{})
	go func() {
		defer close(done)
		for change := range changes.ResultChan() {
			pod, ok := change.Object.(*corev1.Pod)
			if !ok {
				continue
			}
			delete(ready, pod.Name)
			if change.Type == watch.Deleted {
				order = append(order, pod.Name)
			} else if pod.DeletionTimestamp == nil && podstatus.IsTrue(pod, corev1.PodReady) {
				ready[pod.Name] = true
			}
			fewest = min(fewest, len(ready))
		}
	}()
	return func() ([]string, int) {
		changes.Stop()
		<-done
		return order, fewest
	}
}

func TestARolloutGoesAroundAHeldPodAndFinishesAfterLogout(t *testing.T) {
	s := parallelSpace(t)
	set := protectedSet("db", 4)
	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	pods := s.runSet(set)
	session := s.login(pods[2])
	s.awaitHeld(pods[2])
	disruption := s.watchDisruption()

	s.setImage(set, "app:2")
	s.AwaitEvent("db", "RolloutWaiting", "pod db-2 is held")
	s.Eventually("the rest to be updated", func() bool { return s.runs("db-0", "app:2") })
	s.throughPolls(operator, "the held pod stays", func() bool { return s.intact(pods[2]) })
	assert.Equal(t, 1.0, s.metric(operator, "holdfast_pending_updates", s.label()).Sum())

	session.Logout()
	s.awaitRolledOut(set)
	s.AwaitEvent("db", "RolloutComplete", "")
	order, fewestReady := disruption()
	assert.ElementsMatch(t, []string{"db-3", "db-1", "db-0", "db-2"}, order)
	assert.Equal(t, "db-2", order[3])
	assert.Equal(t, 3, fewestReady)

	require.NoError(t, api.Delete(t.Context(), set))
	s.Eventually("the series to vanish", func() bool { return len(s.metric(operator, "holdfast_pending_updates", s.label())) == 0 })
}

func TestABadRevisionStopsAfterOnePodAndACorrectedOneRecovers(t *testing.T) {
	t.Parallel()
	for _, bad := range []string{"broken", "unready"} {
		t.Run(bad, func(t *testing.T) {
			s := parallelSpace(t)
			set := protectedSet("db", 3)
			pods := s.runSet(set)
			s.throughPolls(operator, "all pods are probed", func() bool { return true })

			s.setImage(set, bad)
			s.AwaitEvent("db", "RolloutWaiting", "updated pod db-2 is not ready")
			s.throughPolls(operator, "the others stay", func() bool { return s.intact(pods[0]) && s.intact(pods[1]) })

			s.setImage(set, "app:2")
			s.awaitRolledOut(set)
			assert.True(t, s.runs("db-0", "app:2") && s.runs("db-2", "app:2"))
		})
	}
}

func TestARolloutWaitsForMinReadySeconds(t *testing.T) {
	s := parallelSpace(t)
	set := protectedSet("db", 2)
	set.Spec.MinReadySeconds = 3
	s.runSet(set)
	s.setImage(set, "app:2")
	s.awaitRolledOut(set)

	firstReady := podstatus.Condition(s.pod("db-1"), corev1.PodReady).LastTransitionTime.Time
	assert.GreaterOrEqual(t, s.pod("db-0").CreationTimestamp.Sub(firstReady), 3*time.Second)
}

func TestARolloutHonoursTheTeamsBudget(t *testing.T) {
	s := parallelSpace(t)
	set := protectedSet("db", 1)
	pod := s.runSet(set)[0]
	budget := teamBudget("quorum", "db", 1)
	s.Create(budget)

	s.setImage(set, "app:2")
	s.AwaitEvent("db", "EvictionRefused", "quorum")
	assert.True(t, s.intact(pod))

	require.NoError(t, api.Delete(t.Context(), budget))
	s.awaitRolledOut(set)
}

func TestASetThatOnlyLabelsItsPodsIsNotRolled(t *testing.T) {
	s := parallelSpace(t)
	set := protectedSet("db", 1)
	set.Labels, set.Spec.Template.Labels[hold.LabelProtect] = nil, "true"
	pod := s.runSet(set)[0]
	s.setImage(set, "app:2")
	s.throughPolls(operator, "the pod stays", func() bool { return s.intact(pod) })
}

func TestARolloutProbesAgainBeforeItEvicts(t *testing.T) {
	ownOperator(t)
	op := withSettings(t, rarePolls)
	s := newSpace(t)
	set := protectedSet("db", 2)
	pods := s.runSet(set)
	s.Eventually("both pods to be seen idle", func() bool {
		return s.metric(op, "holdfast_watcher_targets", `watcher="tty"`, `state="absent"`).Sum() >= 2
	})

	s.login(pods[1])
	s.setImage(set, "app:2")
	s.Eventually("the idle pod to be updated", func() bool { return s.runs("db-0", "app:2") })
	assert.True(t, s.intact(pods[1]))
	s.awaitHeld(pods[1])
}

func rolloutWaitsForUnknownTimeout(t *testing.T, s *space) {
	set := protectedSet("db", 1)
	pod := s.runSet(set)[0]
	stopped := time.Now()
	require.NoError(t, node.StopTracker(pod))

	s.setImage(set, "app:2")
	s.AwaitEvent("db", "RolloutWaiting", "the tracker does not answer")
	s.Eventually("the eviction", func() bool { return !s.intact(pod) })
	assert.GreaterOrEqual(t, time.Since(stopped), 5*time.Second)
	s.awaitRolledOut(set)
}

func TestTheSetsOfAGroupRollOneAfterAnother(t *testing.T) {
	s := parallelSpace(t)
	a, b := protectedSet("a", 2), protectedSet("b", 2)
	for _, set := range []*appsv1.StatefulSet{a, b} {
		set.Annotations = text{hold.AnnotationRolloutGroup: "zones", hold.AnnotationRolloutPaused: "true"}
		set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	}
	b.Annotations[hold.AnnotationRolloutMaxUnavailable] = "100%"
	held := s.runSet(a)[1]
	s.runSet(b)
	session := s.login(held)
	s.awaitHeld(held)
	disruption := s.watchDisruption()

	s.setImage(a, "app:2")
	s.setImage(b, "unready")
	s.AwaitEvent("a", "RolloutWaiting", "paused")
	s.annotate(a, hold.AnnotationRolloutPaused, "false")
	s.awaitShown(session, "statefulset/a")
	s.annotate(b, hold.AnnotationRolloutPaused, "false")
	s.AwaitEvent("b", "RolloutWaiting", `StatefulSet a of the group "zones" goes first`)
	s.throughPolls(operator, "b waits, and the terminal is told once", func() bool {
		return s.running("unready") == 0 && strings.Count(session.Output(), "statefulset/a") == 1
	})

	session.Logout()
	s.Eventually("b to take down both its pods", func() bool { return s.running("unready") == 2 })
	order, _ := disruption()
	assert.Equal(t, []string{"a-0", "a-1"}, order[:2])
}
