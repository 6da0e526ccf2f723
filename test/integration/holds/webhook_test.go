package holds

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/operator/pki"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

const rarePolls = "watchers: {tty: {interval: 1h, timeout: 5s}}\n"

var dryRun = metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}

// exec gets as far as admission. The simulated node has no kubelet to connect to.
func (s *space) exec(pod *corev1.Pod, user string) {
	s.Helper()
	err := cluster.Clientset.CoreV1().RESTClient().Post().Namespace(s.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		SetHeader("Impersonate-User", user).SetHeader("Impersonate-Group", "system:masters").
		Param("container", "app").Param("command", "secret-argument").Param("stdin", "true").Param("stdout", "true").Param("tty", "true").
		Do(s.Context()).Error()
	assert.NotContains(s, fmt.Sprint(err), "denied")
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
	s.Create(protectedPod("dev"))
	pod := s.readyPod("dev")
	s.Eventually("the only poll", func() bool { return s.metric(leader, "holdfast_watcher_targets", `state="absent"`).Sum() > 0 })
	standby := startOperator(t, options)

	s.login(pod)
	status, err := s.evict(pod, metav1.DeleteOptions{})
	assert.Equal(t, 429, status)
	for _, part := range []string{`runs "sh" on pts/`, " since 20", "at the drain deadline, 20", "holdfast.dev/release=once"} {
		assert.ErrorContains(t, err, part)
	}
	assert.Equal(t, 1.0, s.metric(standby, "holdfast_webhook_evictions_total", `result="refused"`).Sum())
}

func TestARateAppliesLiveAndAnEvictionWaitsForItsTurn(t *testing.T) {
	withWebhooks(t, fastPolls)
	s := newSpace(t)
	s.Create(protectedPod("dev"))
	pod := s.readyPod("dev")

	reload(t, "watchers: {tty: {interval: 200ms, timeout: 5s, rate: 1/d}}")
	s.Eventually("the one turn to be used", func() bool {
		_, err := s.evict(pod, dryRun)
		return strings.Contains(fmt.Sprint(err), "raise watchers.tty.rate")
	})

	reload(t, fastPolls)
	s.Eventually("the eviction", func() bool {
		status, _ := s.evict(pod, metav1.DeleteOptions{})
		return status == http.StatusCreated
	})
}

func TestAnExecNamesItsUserAndIsSeenWithoutWaitingForAPoll(t *testing.T) {
	ownOperator(t)
	op := withWebhooks(t, rarePolls)
	s := newSpace(t)
	s.Create(protectedPod("dev"))
	pod := s.readyPod("dev")
	s.Eventually("the only poll", func() bool { return s.metric(op, "holdfast_watcher_targets", `state="absent"`).Sum() > 0 })

	s.login(pod)
	s.exec(pod, "on-call")
	s.awaitHeld(pod)
	s.AwaitEvent("dev", "Entered", "on-call")
	s.Eventually("the user's name", func() bool {
		report := hold.ReadReport(s.pod("dev"))
		return len(report.Sessions) == 1 && report.Sessions[0].KubernetesUser == "on-call"
	})
	assert.NotContains(t, fmt.Sprint(s.pod("dev").Annotations, op.Logs()), "secret-argument")

	// People who enter at the same moment each get an Event.
	for i := range 5 {
		users := []string{fmt.Sprint("ann-", i), fmt.Sprint("bob-", i)}
		var entering sync.WaitGroup
		for _, user := range users {
			entering.Go(func() { s.exec(pod, user) })
		}
		entering.Wait()
		for _, user := range users {
			s.AwaitEvent("dev", "Entered", user)
		}
	}
	assert.Len(t, hold.Visits(s.pod("dev")), 6)

	s.Patch(pod, `{"metadata": {"labels": {"holdfast.dev/protect": null}}}`)
	s.awaitNoTrace(pod)
}

func (s *space) registered() []registrationv1.ValidatingWebhook {
	s.Helper()
	var config registrationv1.ValidatingWebhookConfiguration
	require.NoError(s, api.Get(s.Context(), client.ObjectKey{Name: pki.WebhookConfiguration}, &config))
	return config.Webhooks
}

// review posts to the operator what the API server would, if user had asked for pod's subresource.
func (s *space) review(url string, pod *corev1.Pod, subresource, user string) (status int, answer string) {
	s.Helper()
	roots := x509.NewCertPool()
	require.True(s, roots.AppendCertsFromPEM(s.registered()[0].ClientConfig.CABundle))
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	response, err := caller.Post(url, "application/json", strings.NewReader(fmt.Sprintf(
		`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "namespace": %q, "name": %q,
		"subResource": %q, "userInfo": {"username": %q}, "object": {"tty": true}}}`, s.Namespace, pod.Name, subresource, user)))
	require.NoError(s, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(s, err)
	return response.StatusCode, string(body)
}

func TestOnlyAReviewWithTheTokenCounts(t *testing.T) {
	op := withWebhooks(t, fastPolls)
	s := newSpace(t)
	pod, _ := s.heldPod("dev")

	refused := func() float64 { return s.metric(op, "controller_runtime_webhook_requests_total", `code="403"`).Sum() }
	refusedBefore := refused()
	for hook, subresource := range (text{"/eviction": "eviction", "/visit": "exec"}) {
		for _, token := range []string{"", "/" + strings.Repeat("0", 32)} {
			status, answer := s.review(op.WebhookURL+hook+token, pod, subresource, "impostor")
			assert.Equal(t, http.StatusForbidden, status)
			assert.NotContains(t, answer, "pts/")
		}
	}
	assert.Equal(t, 4.0, refused()-refusedBefore)

	// The same reviews do count at the registered addresses.
	eviction, visit := *s.registered()[0].ClientConfig.URL, *s.registered()[1].ClientConfig.URL
	_, answer := s.review(eviction, pod, "eviction", "drainer")
	assert.Contains(t, answer, "is held")
	s.Eventually("the drain to be recorded", func() bool { return s.drainRecord(pod) != nil })
	assert.Equal(t, "drainer", s.drainRecord(pod).Message)
	s.review(visit, pod, "exec", "visitor")
	s.AwaitEvent("dev", "Entered", "visitor")
	assert.NotContains(t, fmt.Sprint(s.pod("dev")), "impostor")

	metrics, err := op.Metrics(t.Context())
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(metrics, op.Logs()), path.Base(eviction))

	require.NoError(t, api.Delete(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: operatorproc.Namespace, Name: pki.AuthoritySecret}}))
	s.Eventually("a new token", func() bool { return *s.registered()[0].ClientConfig.URL != eviction })
	status, _ := s.review(eviction, pod, "eviction", "impostor")
	assert.Equal(t, http.StatusForbidden, status)
	s.Eventually("the API server to use it", func() bool {
		_, err := s.evict(pod, dryRun)
		return strings.Contains(fmt.Sprint(err), "is held")
	})
}

// Nothing is behind the Service here, so only what is stored can be checked.
func TestApplyingTheInstallAgainKeepsTheToken(t *testing.T) {
	op := withWebhooks(t, fastPolls)
	s := newSpace(t)
	const install = "../../../config/webhook"
	kubectl := func(args ...string) {
		_, err := cluster.Kubectl(t.Context(), args...)
		require.NoError(t, err)
	}
	defer func() {
		kubectl("delete", "--ignore-not-found", "-k", install)
		require.NoError(t, op.RouteWebhooks(t.Context()))
	}()
	token := path.Base(*s.registered()[0].ClientConfig.URL)
	for _, mode := range []string{"--server-side=false", "--server-side=true"} {
		kubectl("delete", "--ignore-not-found", "-k", install)
		kubectl("apply", mode, "-k", install)
		s.Eventually("the token", func() bool { return ptr.Deref(s.registered()[1].ClientConfig.Service.Path, "") == "/visit/"+token })
		generation := func() string {
			out, err := cluster.Kubectl(t.Context(), "get", "validatingwebhookconfiguration", pki.WebhookConfiguration, "-o", "jsonpath={.metadata.generation}")
			require.NoError(t, err)
			return out
		}
		before := generation()
		kubectl("apply", mode, "-k", install)
		assert.Equal(t, before, generation(), "apply %s changed the webhooks", mode)
	}
}

func TestTheNetworkPolicyIsRefusedUntilItIsFilledIn(t *testing.T) {
	t.Parallel()
	manifest, err := cluster.Kubectl(t.Context(), "kustomize", "../../../config/network-policy")
	require.NoError(t, err)
	create := func(manifest string) error {
		var policy networkingv1.NetworkPolicy
		require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &policy))
		return api.Create(t.Context(), &policy, client.DryRunAll)
	}
	assert.ErrorContains(t, create(manifest), "API_SERVER_CIDR")
	assert.NoError(t, create(strings.Replace(manifest, "API_SERVER_CIDR", "10.0.0.0/28", 1)))
}

func TestOtherPodsAreAdmittedWithoutAnAPICall(t *testing.T) {
	op := withWebhooks(t, fastPolls)
	s := newSpace(t)
	other := protectedPod("other-0")
	other.Labels = nil
	s.Create(other)
	pod := s.readyPod("other-0")
	s.Eventually("a quiet stretch in which the webhook was asked", func() bool {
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

func teamBudgetCausesNo500(t *testing.T, s *space) {
	s.Create(teamBudget("team", "dev", 0))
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
		s.Eventually("the release", func() bool { return !s.held(pod) })
		session = s.login(pod)
		s.awaitHeld(pod)
	}
}

func TestEnforcementByWebhookAloneMakesNoBudget(t *testing.T) {
	withWebhooks(t, fastPolls)
	s := newSpace(t)
	pod, session := s.heldPod("dev")
	reload(t, fastPolls+"holds: {enforcement: webhook}")
	s.Eventually("the budget to go", func() bool { return len(s.budgets(pod)) == 0 })
	s.assertEviction(pod, 429)

	require.NoError(t, node.FreezeTracker(pod))
	s.assertEviction(pod, 429)
	require.NoError(t, node.ThawTracker(pod))

	session.Logout()
	s.assertEviction(pod, 201)
}

func TestOurOutageBlocksOnlyHeldPods(t *testing.T) {
	withWebhooks(t, fastPolls)
	s := newSpace(t)
	busy, _ := s.heldPod("busy")
	s.Create(protectedPod("idle"))
	idle := s.readyPod("idle")

	crash() // Its webhooks stay registered.
	defer withSettings(t, fastPolls)
	s.assertBudgetRefuses(busy, 1)
	s.assertEviction(idle, 201)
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
	s.Create(runner)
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
	s.Eventually("typing to hold the pod again", func() bool {
		require.NoError(t, session.Type("\n"))
		return s.held(pod)
	})
}

func TestLabelsAndAnnotationsAsPeopleWriteThemWorkOrAreNamed(t *testing.T) {
	s := parallelSpace(t)
	written := protectedPod("dev")
	written.Labels[hold.LabelProtect] = "True"
	written.Annotations = text{hold.AnnotationIdleTimeout: "5 sec", hold.AnnotationDrainDeadline: "5"}
	s.Create(written)
	pod := s.readyPod("dev")
	s.login(pod)
	s.awaitHeld(pod)
	s.AwaitEvent("dev", "InvalidOptions", `"5 sec" is not a duration: write 5s`)
	s.AwaitEvent("dev", "InvalidOptions", `"5" has no unit`)

	s.annotate(pod, hold.AnnotationRelease, "True")
	s.awaitFree(pod)
}

func hintsFollowTheHold(t *testing.T, s *space) {
	const karpenter, safeToEvict = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	theirs := protectedPod("dev")
	theirs.Annotations = text{corev1.PodDeletionCost: "-5", safeToEvict: "false", "team": "x"}
	s.Create(theirs)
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
	s.Eventually("our value again", func() bool { return s.pod("dev").Annotations[corev1.PodDeletionCost] == "2147483647" })
	s.Patch(pod, `{"metadata": {"labels": {"holdfast.dev/protect": null}}}`)
	s.Eventually("the opt-out", func() bool { return !hold.Enrolled(s.pod("dev")) })
	assert.Equal(t, text{corev1.PodDeletionCost: "9", safeToEvict: "false", "team": "x"}, s.pod("dev").Annotations)
}
