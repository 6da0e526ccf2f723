package integration

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/podstatus"
	"github.com/holdfast-operator/holdfast/test/operatorproc"
)

const rarePolls = "watchers: {tty: {interval: 1h, timeout: 5s}}\n"

var dryRun = metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}

// withWebhooks replaces the shared operator with one that serves the webhooks.
func withWebhooks(t *testing.T, settings string) *operatorproc.Operator {
	t.Helper()
	ownOperator(t)
	return startOperator(t, operatorproc.Options{Settings: settings, Webhooks: true})
}

// exec gets as far as admission. The simulated node has no kubelet to connect to.
func (s *space) exec(pod *corev1.Pod, user string) {
	s.Helper()
	err := cluster.Clientset.CoreV1().RESTClient().Post().Namespace(s.name).Resource("pods").Name(pod.Name).SubResource("exec").
		SetHeader("Impersonate-User", user).SetHeader("Impersonate-Group", "system:masters").
		Param("container", "app").Param("command", "secret-argument").Param("stdin", "true").Param("stdout", "true").Param("tty", "true").
		Do(s.Context()).Error()
	require.NotContains(s, fmt.Sprint(err), "denied")
}

// serveOn answers on a port of the pod's own address.
func (s *space) serveOn(pod *corev1.Pod, port string, handler http.HandlerFunc) {
	s.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(pod.Status.PodIP, port))
	require.NoError(s, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	s.Cleanup(func() { _ = server.Close() })
}

func TestAStandbyRefusesAnEvictionThatNoPollHasSeenComing(t *testing.T) {
	ownOperator(t)
	options := operatorproc.Options{Settings: rarePolls, LeaderElect: true, Webhooks: true}
	leader := startOperator(t, options)
	s := newSpace(t)
	s.create(protectedPod("dev"))
	pod := s.readyPod("dev")
	s.eventually("the only poll", func() bool { return s.metric(leader, "holdfast_watcher_targets", `state="absent"`).Sum() > 0 })
	standby := startOperator(t, options)

	s.login(pod)
	status, err := s.evict(pod, metav1.DeleteOptions{})
	assert.Equal(t, 429, status)
	for _, part := range []string{`runs "sh" on pts/`, " since 20", "at the drain deadline, 20", "holdfast.dev/release=true"} {
		assert.ErrorContains(t, err, part)
	}
	assert.Equal(t, 1.0, s.metric(standby, "holdfast_webhook_evictions_total", `result="refused"`).Sum())
}

func TestAnExecNamesItsUserAndIsSeenWithoutWaitingForAPoll(t *testing.T) {
	op := withWebhooks(t, rarePolls)
	s := newSpace(t)
	s.create(protectedPod("dev"))
	pod := s.readyPod("dev")
	s.eventually("the only poll", func() bool { return s.metric(op, "holdfast_watcher_targets", `state="absent"`).Sum() > 0 })

	s.login(pod)
	s.exec(pod, "on-call")
	s.awaitHeld(pod)
	s.awaitEvent("dev", "Entered", "on-call")
	s.eventually("the user's name", func() bool {
		report := hold.ReadReport(s.pod("dev"))
		return len(report.Sessions) == 1 && report.Sessions[0].KubernetesUser == "on-call"
	})
	assert.NotContains(t, fmt.Sprint(s.pod("dev").Annotations, op.Logs()), "secret-argument")

	for i := range 10 {
		user := fmt.Sprintf("user-%d", i)
		s.exec(pod, user)
		s.awaitEvent("dev", "Entered", user)
	}
	assert.Len(t, hold.Visits(s.pod("dev")), 6)

	s.patch(pod, `{"metadata": {"labels": {"holdfast.dev/protect": null}}}`)
	s.awaitNoTrace(pod)
}

func TestOtherPodsAreAdmittedWithoutAnAPICall(t *testing.T) {
	op := withWebhooks(t, rarePolls)
	s := newSpace(t)
	other := protectedPod("other-0")
	other.Labels = nil
	s.create(other)
	pod := s.readyPod("other-0")
	s.eventually("a quiet stretch in which the webhook was asked", func() bool {
		calls, allowed := s.metric(op, "rest_client_requests_total").Sum(), s.metric(op, "holdfast_webhook_evictions_total").Sum()
		require.Positive(t, calls)
		for range 20 {
			s.exec(pod, "on-call")
			_, err := s.evict(pod, dryRun)
			require.NoError(t, err)
		}
		return s.metric(op, "holdfast_webhook_evictions_total").Sum() == allowed+20 && s.metric(op, "rest_client_requests_total").Sum() == calls
	})
	assert.Empty(t, s.pod("other-0").Annotations)
}

func TestATeamsBudgetNeverTurnsARefusalIntoA500(t *testing.T) {
	withWebhooks(t, fastPolls)
	s := newSpace(t)
	s.create(teamBudget("team", "dev", 0))
	pod, session := s.heldPod("dev")
	for range 10 {
		require.Len(t, s.budgets(pod), 2)
		session.Logout()
		// As fast as the API server answers, right through the moment of release.
		for status := 0; status != 201; {
			var err error
			status, err = s.evict(pod, dryRun)
			require.Contains(t, []int{429, 201}, status, err)
		}
		s.eventually("the release", func() bool { return !s.held(pod) })
		session = s.login(pod)
		s.awaitHeld(pod)
	}
}

func TestOurOutageBlocksOnlyHeldPods(t *testing.T) {
	ownOperator(t)
	op := startOperator(t, operatorproc.Options{Settings: fastPolls, Webhooks: true})
	s := newSpace(t)
	busy, _ := s.heldPod("busy")
	s.create(protectedPod("idle"))
	idle := s.readyPod("idle")

	op.Process.Kill() // Only the process: its webhooks stay registered.
	s.assertBudgetRefuses(busy, 1)
	s.assertEviction(idle, 201)
}

func TestEnforcementByWebhookAloneMakesNoBudget(t *testing.T) {
	op := withWebhooks(t, fastPolls)
	s := newSpace(t)
	pod, session := s.heldPod("dev")
	require.NoError(t, op.WriteSettings(fastPolls+"holds: {enforcement: webhook}"))
	s.eventually("the budget to go", func() bool { return len(s.budgets(pod)) == 0 })
	s.assertEviction(pod, 429)

	require.NoError(t, node.FreezeTracker(pod))
	s.assertEviction(pod, 429)
	require.NoError(t, node.ThawTracker(pod))

	session.Logout()
	s.assertEviction(pod, 201)
}

func TestEnforcementByWebhookFallsBackToBudgetsWhenThereIsNoWebhook(t *testing.T) {
	withSettings(t, fastPolls+"holds: {enforcement: webhook}")
	s := newSpace(t)
	pod, _ := s.heldPod("dev")
	s.assertBudgetRefuses(pod, 1)
}

func TestABusyProbeHoldsAPodThatHasNoTracker(t *testing.T) {
	s := parallelSpace(t)
	runner := protectedPod("runner")
	runner.Spec.Containers = runner.Spec.Containers[:1]
	runner.Annotations = text{hold.AnnotationBusyProbe: "8888/busy"}
	s.create(runner)
	pod := s.readyPod("runner")
	var done atomic.Bool
	s.serveOn(pod, "8888", func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/busy", r.URL.Path)
		_, _ = fmt.Fprintf(w, `{"busy": %t, "reason": "job\u001b 7"}`, !done.Load())
	})

	s.awaitHeld(pod)
	assert.Contains(t, podstatus.Condition(s.pod("runner"), hold.ConditionHeld).Message, `"job 7"`)
	done.Store(true)
	s.awaitFree(pod)
}

func TestAnIdleTerminalStopsHoldingUntilSomeoneTypes(t *testing.T) {
	s := parallelSpace(t)
	pod, session := s.heldPod("dev")
	s.annotate(pod, hold.AnnotationIdleTimeout, "3s")
	s.awaitFree(pod)
	s.eventually("typing to hold the pod again", func() bool {
		require.NoError(t, session.Type("\n"))
		return s.held(pod)
	})
}

func TestAutoscalerHintsComeAndGoWithTheHold(t *testing.T) {
	withSettings(t, fastPolls+"holds: {autoscalerHints: true}")
	s := newSpace(t)
	const karpenter, safeToEvict = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	theirs := protectedPod("dev")
	theirs.Annotations = text{corev1.PodDeletionCost: "-5", safeToEvict: "false", "team": "x"}
	s.create(theirs)
	pod := s.readyPod("dev")

	session := s.login(pod)
	s.awaitHeld(pod)
	assert.Subset(t, s.pod("dev").Annotations, text{karpenter: "true", safeToEvict: "false", corev1.PodDeletionCost: "2147483647"})
	session.Logout()
	s.awaitFree(pod)
	assert.Equal(t, theirs.Annotations, s.pod("dev").Annotations)

	// What the user sets meanwhile is what stays, here after an opt-out.
	s.login(pod)
	s.awaitHeld(pod)
	s.annotate(pod, corev1.PodDeletionCost, "9")
	s.eventually("our value again", func() bool { return s.pod("dev").Annotations[corev1.PodDeletionCost] == "2147483647" })
	s.patch(pod, `{"metadata": {"labels": {"holdfast.dev/protect": null}}}`)
	s.eventually("the opt-out", func() bool { return !hold.Enrolled(s.pod("dev")) })
	assert.Equal(t, text{corev1.PodDeletionCost: "9", safeToEvict: "false", "team": "x"}, s.pod("dev").Annotations)
}
