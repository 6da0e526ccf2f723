package holds

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
)

// Each case waits on the real controller manager, and none disturbs another.
func TestDeletes(t *testing.T) {
	withWebhooks(t, fastPolls)
	runTogether(t, map[string]func(*testing.T, *space){
		"a Deployment rolls around a held pod, and an undo cancels the deadline":  deploymentRollsAround,
		"a scale-down leaves the held pod, until its deadline":                    scaleDownEndsAtTheDeadline,
		"a StatefulSet stops at the held ordinal":                                 statefulSetWaits,
		"the application hears of each change to the deadline":                    applicationIsNotified,
		"all the held pods of an outdated ReplicaSet get their deadline together": heldPodsShareARollout,
		"a Recreate rollout starts nothing until the hold ends":                   recreateWaits,
		"a DaemonSet waits":                                         daemonSetWaits,
		"a suspended Job waits":                                     jobWaits,
		"a deleted Deployment's pod goes when the hold ends":        ownerDeletionWaits,
		"a pod that is given away is not deleted for its old owner": rescuedPodStays,
		"a namespace waits for all its held pods at once":           namespaceDeletionWaits,
		"a person is refused, and can force it":                     personIsRefused,
		"true guards only evictions, and the loss is reported":      plainProtectionAllowsDeletes,
		"a pod that Kubernetes has marked for disruption is let go": disruptionIsNeverBlocked,
	})
}

// readyPods waits until the namespace has exactly n pods, all ready and enrolled.
func (s *space) readyPods(n int) (pods []corev1.Pod) {
	s.Helper()
	s.Eventually(fmt.Sprint(n, " enrolled pods"), func() bool {
		pods = s.pods()
		return len(pods) == n && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return !podstatus.IsTrue(&pod, corev1.PodReady) || !hold.Enrolled(&pod) || pod.DeletionTimestamp != nil
		})
	})
	return pods
}

// holdOne runs a workload of n pods, and holds the one at that index.
func (s *space) holdOne(workload client.Object, n, index int) (*corev1.Pod, *simnode.Session) {
	s.Helper()
	s.Create(workload)
	pod := &s.readyPods(n)[index]
	session := s.login(pod)
	s.awaitHeld(pod)
	return pod, session
}

// awaitWaiting waits until pod's report shows a deadline with that cause, or with "" none.
func (s *space) awaitWaiting(pod *corev1.Pod, cause hold.Cause, by string) {
	s.Helper()
	s.Eventually(fmt.Sprintf("%s to wait for %s %s", pod.Name, cause, by), func() bool {
		require.True(s, s.intact(pod))
		report := hold.ReadReport(s.pod(pod.Name))
		if report == nil || report.Drain == nil {
			return cause == ""
		}
		return report.Drain.Deletion() == hold.Deletion{Cause: cause, By: by}
	})
}

func (s *space) awaitGone(pod *corev1.Pod) {
	s.Helper()
	s.Eventually(pod.Name+" to go", func() bool { return !s.intact(pod) })
}

func (s *space) running(image string) (n int) {
	s.Helper()
	for _, pod := range s.pods() {
		if pod.Spec.Containers[0].Image == image && pod.DeletionTimestamp == nil {
			n++
		}
	}
	return n
}

func deploymentRollsAround(t *testing.T, s *space) {
	web := guardedDeployment("web", 3)
	pod, session := s.holdOne(web, 3, 0)

	s.setImage(web, "app:2")
	s.Eventually("three new pods beside the held one", func() bool { return s.running("app:2") == 3 && s.running("app:1") == 1 })
	s.awaitWaiting(pod, hold.CauseRollout, "deployment/web")
	s.awaitShown(session, "rollout of deployment/web")
	s.AwaitEvent(pod.Name, "DeleteRequested", "the rollout of deployment/web waits")

	s.Kubectl("rollout", "undo", "deployment/web")
	s.awaitWaiting(pod, "", "")
	s.awaitShown(session, "cancelled")
	s.AwaitEvent(pod.Name, "DeleteCancelled", "deployment/web")

	s.setImage(web, "app:3")
	s.awaitWaiting(pod, hold.CauseRollout, "deployment/web")
	session.Logout()
	s.Kubectl("rollout", "status", "deployment/web", "--timeout=90s")
	assert.False(t, s.intact(pod))
	assert.Empty(t, s.events(pod.Name, "RemovedWhileHeld"))
}

func heldPodsShareARollout(t *testing.T, s *space) {
	web := guardedDeployment("web", 3)
	s.Create(web)
	pods := s.readyPods(3)
	var sessions []*simnode.Session
	for i := range pods {
		sessions = append(sessions, s.login(&pods[i]))
		s.awaitHeld(&pods[i])
	}

	s.setImage(web, "app:2")
	for i := range pods {
		s.awaitWaiting(&pods[i], hold.CauseRollout, "deployment/web")
	}
	started := podstatus.Condition(s.pod(pods[2].Name), hold.ConditionDelete)
	sessions[0].Logout()
	sessions[1].Logout()
	s.Eventually("only the last held pod to be left", func() bool { return s.running("app:2") == 3 && s.running("app:1") == 1 })
	assert.Equal(t, started, podstatus.Condition(s.pod(pods[2].Name), hold.ConditionDelete))
}

func recreateWaits(t *testing.T, s *space) {
	web := guardedDeployment("web", 2)
	web.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	pod, session := s.holdOne(web, 2, 0)

	s.setImage(web, "app:2")
	s.awaitWaiting(pod, hold.CauseRollout, "deployment/web")
	assert.Zero(t, s.running("app:2"))
	s.setImage(web, "app:1")
	s.awaitWaiting(pod, "", "")

	s.setImage(web, "app:2")
	s.awaitWaiting(pod, hold.CauseRollout, "deployment/web")
	session.Logout()
	s.Eventually("the new pods", func() bool { return s.running("app:2") == 2 })
}

func scaleDownEndsAtTheDeadline(t *testing.T, s *space) {
	web := guardedDeployment("web", 3)
	pod, _ := s.holdOne(web, 3, 1)

	s.Patch(web, `{"spec": {"replicas": 1}}`)
	assert.Equal(t, pod.UID, s.readyPods(1)[0].UID)
	assert.Equal(t, "2147483647", s.pod(pod.Name).Annotations[corev1.PodDeletionCost])

	s.Patch(web, `{"spec": {"replicas": 0}}`)
	s.awaitWaiting(pod, hold.CauseScaleDown, "deployment/web")
	s.annotate(web, hold.AnnotationDrainDeadline, "1s")
	s.awaitGone(pod)
	s.AwaitEvent(pod.Name, "Released", "the deadline of the scale-down of deployment/web passed")
}

func statefulSetWaits(t *testing.T, s *space) {
	set := protectedSet("db", 3)
	set.Labels[hold.LabelProtect], set.Spec.UpdateStrategy = "all", appsv1.StatefulSetUpdateStrategy{}
	pod, session := s.holdOne(set, 3, 1)

	s.setImage(set, "app:2")
	s.awaitWaiting(pod, hold.CauseRollout, "statefulset/db")
	assert.True(t, s.runs("db-2", "app:2") && s.runs("db-0", "app:1"))

	s.Patch(set, `{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 2}}}}`)
	s.awaitWaiting(pod, "", "")
	s.Patch(set, `{"spec": {"replicas": 1}}`)
	s.awaitWaiting(pod, hold.CauseScaleDown, "statefulset/db")
	session.Logout()
	s.awaitGone(pod)
	assert.Empty(t, s.events("db", "RolloutBypassesHolds"))
}

func daemonSetWaits(t *testing.T, s *space) {
	web := guardedDeployment("agent", 1)
	set := &appsv1.DaemonSet{ObjectMeta: web.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: web.Spec.Selector, Template: web.Spec.Template}}
	pod, session := s.holdOne(set, 1, 0)

	s.setImage(set, "app:2")
	s.awaitWaiting(pod, hold.CauseRollout, "daemonset/agent")
	s.setImage(set, "app:1")
	s.awaitWaiting(pod, "", "")

	s.setImage(set, "app:2")
	s.awaitWaiting(pod, hold.CauseRollout, "daemonset/agent")
	session.Logout()
	s.Eventually("the new pod", func() bool { return s.running("app:2") == 1 })
}

func jobWaits(_ *testing.T, s *space) {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "train"}, Spec: batchv1.JobSpec{Template: template(text{hold.LabelProtect: "all"})}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod, session := s.holdOne(job, 1, 0)

	s.Patch(job, `{"spec": {"suspend": true}}`)
	s.awaitWaiting(pod, hold.CauseDelete, "job/train")
	session.Logout()
	s.awaitGone(pod)
}

func ownerDeletionWaits(t *testing.T, s *space) {
	web := guardedDeployment("web", 2)
	pod, session := s.holdOne(web, 2, 0)

	require.NoError(t, api.Delete(t.Context(), web))
	s.awaitWaiting(pod, hold.CauseOwnerDeleted, "deployment/web")
	s.awaitShown(session, "deletion of deployment/web")
	assert.Equal(t, pod.UID, s.readyPods(1)[0].UID)
	s.throughPolls(operator, "the pod outlives the label that opted it in", func() bool { return s.intact(pod) && s.held(pod) })

	session.Logout()
	s.awaitGone(pod)
}

func rescuedPodStays(t *testing.T, s *space) {
	web := guardedDeployment("web", 1)
	pod, session := s.holdOne(web, 1, 0)
	require.NoError(t, api.Delete(t.Context(), web))
	s.awaitWaiting(pod, hold.CauseOwnerDeleted, "deployment/web")

	s.Patch(pod, `{"metadata": {"ownerReferences": null}}`)
	s.AwaitEvent(pod.Name, "DeleteCancelled", "owners have changed")
	session.Logout()
	s.awaitFree(pod)
	s.throughPolls(operator, "the pod stays", func() bool { return s.intact(pod) })
}

func namespaceDeletionWaits(t *testing.T, s *space) {
	namespace := s.namespace()
	s.Patch(namespace, `{"metadata": {"labels": {"holdfast.dev/protect": "all"}}}`)
	s.Create(plainPod("a"))
	s.Create(plainPod("b"))
	pods := s.readyPods(2)
	first, second := s.login(&pods[0]), s.login(&pods[1])
	s.awaitHeld(&pods[0])
	s.awaitHeld(&pods[1])

	require.NoError(t, api.Delete(t.Context(), namespace))
	s.awaitWaiting(&pods[0], hold.CauseNamespaceDeleted, "namespace/"+s.Namespace)
	s.awaitShown(second, "deletion of namespace/"+s.Namespace)

	// The namespace controller never gets past the first pod, so only we can have deleted the second.
	second.Logout()
	s.awaitGone(&pods[1])
	assert.True(t, s.intact(&pods[0]))
	first.Logout()
	s.awaitGone(&pods[0])
}

func personIsRefused(t *testing.T, s *space) {
	guarded := protectedPod("dev")
	guarded.Labels[hold.LabelProtect] = "all"
	pod, session := s.holdOne(guarded, 1, 0)

	require.True(t, apierrors.IsForbidden(api.Delete(t.Context(), pod, client.DryRunAll)))
	require.Nil(t, podstatus.Condition(s.pod("dev"), hold.ConditionDelete), "a dry run starts no deadline")
	require.Error(t, api.DeleteAllOf(t.Context(), pod, client.InNamespace(s.Namespace), client.DryRunAll))

	var err error
	s.Eventually("a refusal with a deadline", func() bool {
		_, err = cluster.Kubectl(t.Context(), "-n", s.Namespace, "--as", "ann", "--as-group", "system:masters", "delete", "pod/dev")
		require.Error(t, err)
		return strings.Contains(err.Error(), "at its deadline, 20")
	})
	for _, part := range []string{`runs "sh" on pts/`, "pod/dev --force", "holdfast.dev/release=once"} {
		assert.ErrorContains(t, err, part)
	}
	s.awaitWaiting(pod, hold.CauseDelete, "ann")
	s.awaitShown(session, "ann")

	s.Kubectl("delete", "pod/dev", "--force")
	s.AwaitEvent("dev", "RemovedWhileHeld", `by a delete while it was held, in use: `)
}

func plainProtectionAllowsDeletes(t *testing.T, s *space) {
	pod, _ := s.heldPod("dev")
	assert.NotContains(t, s.pod("dev").Annotations, corev1.PodDeletionCost)
	require.NoError(t, api.Delete(t.Context(), pod))
	s.AwaitEvent("dev", "RemovedWhileHeld", `runs "sh"`)
}

// The scheduler and the controllers for taints and lost nodes all set this condition, and then delete.
func disruptionIsNeverBlocked(t *testing.T, s *space) {
	guarded := protectedPod("dev")
	guarded.Labels[hold.LabelProtect] = "all"
	pod, _ := s.holdOne(guarded, 1, 0)
	patch := podstatus.NewPatch(pod).Unlocked()
	patch.SetCondition(corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler, LastTransitionTime: metav1.NewTime(time.Now()),
	})
	require.NoError(t, patch.Apply(t.Context(), api))

	require.NoError(t, api.Delete(t.Context(), pod))
	s.AwaitEvent("dev", "RemovedWhileHeld", "by preemption")
	assert.Equal(t, 1.0, s.metric(operator, "holdfast_held_pods_removed_total", `cause="preemption"`).Sum())
}
