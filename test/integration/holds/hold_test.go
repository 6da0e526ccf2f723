package holds

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

func TestALoginHoldsExactlyItsPodWhateverOwnsIt(t *testing.T) {
	t.Parallel()
	pods := template(text{"app": "dev", hold.LabelProtect: "true"})
	jobPods := *pods.DeepCopy()
	jobPods.Spec.RestartPolicy = corev1.RestartPolicyNever
	meta := metav1.ObjectMeta{Name: "dev"}
	sibling := protectedPod("dev")
	sibling.Name = "sibling"

	for name, workloads := range map[string][]client.Object{
		"StatefulSet": {protectedSet("dev", 2)},
		"Deployment": {&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: text{"app": "dev"}}, Template: pods}}},
		"Job":     {&batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Parallelism: new(int32(2)), Template: jobPods}}},
		"nothing": {protectedPod("dev"), sibling},
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelSpace(t)
			for _, workload := range workloads {
				s.Create(workload)
			}
			s.Eventually("two pods", func() bool { return len(s.pods()) == 2 })
			busy, idle := s.readyPod(s.pods()[0].Name), s.readyPod(s.pods()[1].Name)
			s.throughPolls(operator, "no budget while idle", func() bool { return len(s.budgets(busy)) == 0 })

			session := s.login(busy)
			s.awaitHeld(busy)
			s.assertBudgetRefuses(busy, 1)
			s.AwaitEvent(busy.Name, "Held", `"sh" on pts/`)
			assert.Equal(t, 1.0, s.metric(operator, "holdfast_held_pods", s.label()).Sum())
			assert.Len(t, s.metric(operator, "holdfast_hold_age_seconds", s.label()), 1)
			s.assertEviction(idle, 201)

			session.Logout()
			s.awaitFree(busy)
			s.assertEviction(busy, 201)
			s.Eventually("the series to vanish", func() bool {
				return len(s.metric(operator, "holdfast_held_pods", s.label()))+len(s.metric(operator, "holdfast_hold_age_seconds", s.label())) == 0
			})
		})
	}
}

func TestAnUnreadyPodStaysHeld(t *testing.T) {
	s := parallelSpace(t)
	pod, _ := s.heldPod("dev")
	require.NoError(t, node.SetReady(pod, false))
	s.assertBudgetRefuses(pod, 0)
}

func TestAHoldInSteadyStateWritesNothing(t *testing.T) {
	s := parallelSpace(t)
	pod, session := s.heldPod("dev")
	s.assertBudgetRefuses(pod, 1)
	s.AwaitEvent("dev", "Held", "")
	s.throughPolls(operator, "the pod is held", func() bool { return s.held(pod) })
	version, budget := s.pod("dev").ResourceVersion, s.budgets(pod)[0].ResourceVersion

	require.NoError(t, session.Type("sleep 600\n"))
	s.throughPolls(operator, "nothing is written", func() bool {
		return s.pod("dev").ResourceVersion == version && s.budgets(pod)[0].ResourceVersion == budget
	})
	assert.Len(t, s.events("dev", "Held"), 1)
}

func TestOurBudgetIsRestoredAndRepaired(t *testing.T) {
	s := parallelSpace(t)
	pod, _ := s.heldPod("dev")

	first := s.budgets(pod)[0]
	require.NoError(t, api.Delete(t.Context(), &first))
	s.Eventually("a new budget", func() bool { return len(s.budgets(pod)) == 1 })
	second := s.budgets(pod)[0]
	assert.NotEqual(t, first.UID, second.UID)

	s.Patch(&second, `{"metadata": {"labels": null}, "spec": {"minAvailable": 0}}`)
	s.Eventually("the repair", func() bool { return s.budgets(pod)[0].Spec.MinAvailable.IntValue() == 1 })
	s.assertBudgetRefuses(pod, 1)
}

func TestSomeoneElsesBudgetIsLeftAloneEvenWithOurName(t *testing.T) {
	s := parallelSpace(t)
	s.Create(protectedPod("dev"))
	pod := s.readyPod("dev")
	namesake := teamBudget(hold.Budget(pod, 0).Name, "other", 7)
	s.Create(namesake)

	session := s.login(pod)
	s.awaitHeld(pod)
	s.assertBudgetRefuses(pod, 1)
	session.Logout()
	s.awaitFree(pod)

	var after policyv1.PodDisruptionBudget
	require.True(t, s.Get(namesake.Name, &after))
	assert.Equal(t, namesake.UID, after.UID)
	assert.Equal(t, namesake.Spec, after.Spec)
	assert.Empty(t, after.Labels)
}

func TestAnOverlappingBudgetIsNamed(t *testing.T) {
	s := parallelSpace(t)
	s.Create(teamBudget("before", "dev", 0))
	s.heldPod("dev")
	s.AwaitEvent("dev", "OverlappingBudget", "PodDisruptionBudget before")
	s.Create(teamBudget("after", "dev", 0))
	s.AwaitEvent("dev", "OverlappingBudget", "PodDisruptionBudget after")
}

func TestTheReleaseAnnotationFreesThePodUntilItIsRemoved(t *testing.T) {
	s := parallelSpace(t)
	pod, _ := s.heldPod("dev")
	s.annotate(pod, hold.AnnotationRelease, "true")
	s.awaitFree(pod)
	s.AwaitEvent("dev", "Released", hold.AnnotationRelease)
	s.annotate(pod, hold.AnnotationRelease, "false")
	s.awaitHeld(pod)
}

func (s *space) awaitNoTrace(pod *corev1.Pod) {
	s.Helper()
	s.Eventually("everything of ours to go", func() bool {
		now := s.pod(pod.Name)
		return len(s.budgets(pod)) == 0 && now.Labels[hold.LabelPodUID] == "" && len(now.Annotations) == 0 &&
			podstatus.Condition(now, hold.ConditionHeld) == nil
	})
	assert.True(s, podstatus.IsTrue(s.pod(pod.Name), corev1.PodReady), "the kubelet's conditions stay")
}

func TestOptingOutLeavesNothingBehind(t *testing.T) {
	s := parallelSpace(t)
	pod, _ := s.heldPod("dev")
	s.Patch(pod, `{"metadata": {"labels": {"holdfast.dev/protect": null}}}`)
	s.awaitNoTrace(pod)

	set := protectedSet("db", 1)
	member := s.runSet(set)[0]
	s.login(member)
	s.awaitHeld(member)
	s.Patch(set, `{"metadata": {"labels": null}}`)
	s.awaitNoTrace(member)
}

func TestOurLabelIsRepaired(t *testing.T) {
	s := parallelSpace(t)
	pod, _ := s.heldPod("dev")
	budget := s.budgets(pod)[0].UID
	s.Patch(pod, `{"metadata": {"labels": {"holdfast.dev/pod-uid": null}}}`)
	s.Eventually("the label", func() bool { return hold.Enrolled(s.pod("dev")) })

	clone := protectedPod("clone")
	clone.Labels[hold.LabelPodUID] = string(pod.UID)
	s.Create(clone)
	s.Eventually("the clone's own label", func() bool { return hold.Enrolled(s.pod("clone")) })
	s.assertBudgetRefuses(pod, 1)
	assert.Equal(t, budget, s.budgets(pod)[0].UID)
}

func TestAReplacementPodInheritsNoHold(t *testing.T) {
	s := parallelSpace(t)
	pod := s.runSet(protectedSet("db", 1))[0]
	s.login(pod)
	s.awaitHeld(pod)

	require.NoError(t, api.Delete(t.Context(), pod))
	s.Eventually("an enrolled replacement", func() bool {
		now := s.pod("db-0")
		return now.UID != pod.UID && now.UID != "" && hold.Enrolled(now)
	})
	s.awaitFree(pod)
	s.assertEviction(s.readyPod("db-0"), 201)
}

func TestALoginProtectorWorkloadWorksAndMigratesWithoutAGap(t *testing.T) {
	s := parallelSpace(t)
	set := protectedSet("db", 1)
	set.Labels = text{"login-protector.cybozu.io/protect": "true"}
	set.Annotations = text{"login-protector.cybozu.io/tracker-name": "side", "login-protector.cybozu.io/tracker-port": "9090"}
	set.Spec.Template.Spec.Containers[1].Name = "side"
	set.Spec.Template.Spec.Containers[1].Ports = []corev1.ContainerPort{{ContainerPort: 9090}}
	pod := s.runSet(set)[0]
	s.login(pod)
	s.awaitHeld(pod)

	budget := s.budgets(pod)[0].UID
	s.Patch(set, `{"metadata": {"labels": {"login-protector.cybozu.io/protect": null, "holdfast.dev/protect": "true"}}}`)
	s.throughPolls(operator, "the same budget stays", func() bool {
		budgets := s.budgets(pod)
		return len(budgets) == 1 && budgets[0].UID == budget
	})

	s.annotate(pod, "login-protector.cybozu.io/no-pdb", "true")
	s.awaitFree(pod)
}

func TestMistakesAreReported(t *testing.T) {
	s := parallelSpace(t)
	unclear := protectedPod("unclear")
	unclear.Labels[hold.LabelProtect] = "yes"
	badPort := protectedPod("bad-port")
	badPort.Annotations = text{hold.AnnotationTrackerPort: "http"}
	untracked := protectedPod("untracked")
	untracked.Spec.Containers = untracked.Spec.Containers[:1]
	rolling := protectedSet("rolling", 0)
	rolling.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{}
	for _, obj := range []client.Object{unclear, badPort, untracked, rolling} {
		s.Create(obj)
	}

	s.AwaitEvent("unclear", "InvalidLabel", `is "yes"`)
	s.AwaitEvent("bad-port", "InvalidOptions", "use a port from 1 to 65535")
	s.AwaitEvent("rolling", "RolloutBypassesHolds", "OnDelete")
	s.AwaitEvent("untracked", "TrackerUnreachable", "has no tracker")
}
