package webhook_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/internal/webhook"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
	"github.com/holdfast-operator/holdfast/watchers"
)

// evictions is the handler, its watcher and the pods' terminals.
type evictions struct {
	*fakepods.Cluster
	t         *testing.T
	handler   *webhook.Eviction
	deletions *webhook.Deletion
	// polled is the last poll, which is zero on a standby, and seen is what a live probe finds.
	polled, seen hold.Observation
	probes       atomic.Int32
	// answer, if set, must deliver before a probe returns.
	answer chan hold.Observation
	told   []trackerapi.Warning
}

// newEvictions starts with every pod in use.
func newEvictions(t *testing.T, objects ...client.Object) *evictions {
	c := fakepods.New(t, objects...)
	e := &evictions{Cluster: c, t: t, seen: c.InUse()}
	e.watchWith(e)
	return e
}

func (e *evictions) watchWith(watcher webhook.Watcher) {
	e.handler = webhook.NewEviction(e.Client, e.Cache, watcher, e.tell, events.NewRecorder(e, "Drain"), e.Clock)
	e.deletions = webhook.NewDeletion(e.handler, e.Client, events.NewRecorder(e, "Delete"))
}

func (e *evictions) Get(*corev1.Pod) hold.Observation { return e.polled }

func (e *evictions) Refresh(ctx context.Context, _ *corev1.Pod) hold.Observation {
	e.probes.Add(1)
	if e.answer == nil {
		return e.seen
	}
	select {
	case seen := <-e.answer:
		return seen
	case <-ctx.Done():
		return e.Unreachable(watchers.Unknown)
	}
}

func (e *evictions) tell(_ context.Context, _ *corev1.Pod, warning trackerapi.Warning) (trackerapi.WarnResult, error) {
	e.told = append(e.told, warning)
	return trackerapi.WarnResult{Written: 1}, nil
}

func request(t *testing.T, pod, user string, object any) admission.Request {
	t.Helper()
	raw, err := json.Marshal(object)
	require.NoError(t, err)
	return admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
		Namespace: fakepods.Namespace, Name: pod, UserInfo: authenticationv1.UserInfo{Username: user}, Object: runtime.RawExtension{Raw: raw},
	}}
}

// review returns the message of a refusal, or "" if the eviction is allowed.
func (e *evictions) review(req admission.Request) string {
	e.t.Helper()
	response := e.handler.Handle(e.t.Context(), req)
	if response.Allowed {
		return ""
	}
	require.EqualValues(e.t, http.StatusTooManyRequests, response.Result.Code, "drains retry only on 429")
	return response.Result.Message
}

func (e *evictions) evict(pod string) string {
	e.t.Helper()
	return e.review(request(e.t, pod, "drainer", policyv1.Eviction{}))
}

func (e *evictions) drain(pod *corev1.Pod) *corev1.PodCondition {
	return podstatus.Condition(fakepods.Get(e.Cluster, pod), hold.ConditionDrain)
}

func failing(verb string) func(string, runtime.Object) error {
	return func(called string, _ runtime.Object) error {
		if called == verb {
			return errors.New("the API server is down")
		}
		return nil
	}
}

func TestAPodInUseIsRefusedUntilItsDeadline(t *testing.T) {
	pod := fakepods.Pod("dev")
	e := newEvictions(t, pod, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}, Spec: corev1.NodeSpec{Unschedulable: true}})

	refusal := e.evict("dev")
	assert.Contains(t, refusal, "pod team/dev is held, in use: local user ann")
	assert.Contains(t, refusal, "at the drain deadline, 2030-01-01T13:00:01Z")
	first := e.drain(pod)
	require.NotNil(t, first)
	assert.Equal(t, "NodeCordoned", first.Reason)
	assert.Equal(t, "drainer", first.Message)
	assert.Equal(t, []string{
		"DrainRequested: An eviction by drainer was refused. Unless the drain is abandoned, the hold ends at 2030-01-01T13:00:01Z",
		"DrainWaiting: An eviction by drainer waits for pod team/dev, which is in use. At the latest, the hold ends at 2030-01-01T13:00:01Z",
	}, e.Events())

	e.Clock.Step(5 * time.Second)
	assert.Equal(t, refusal, e.evict("dev"))
	assert.Equal(t, first, e.drain(pod), "a quick retry is not written")

	e.Clock.Step(time.Hour - 5*time.Second)
	assert.Equal(t, refusal, e.evict("dev"))
	assert.WithinDuration(t, e.Clock.Now(), e.drain(pod).LastProbeTime.Time, 0)

	e.Clock.Step(time.Second)
	assert.Empty(t, e.evict("dev"))
	assert.Equal(t, first.LastTransitionTime, e.drain(pod).LastTransitionTime)
}

func TestAnIdlePodIsAllowedOnceOurBudgetHasGone(t *testing.T) {
	pod := fakepods.Pod("dev")
	budget := hold.Budget(pod, 0)
	e := newEvictions(t, pod, budget)
	e.seen = e.Idle()
	assert.Contains(t, e.evict("dev"), "is ending")

	require.NoError(t, e.API.Delete(t.Context(), budget))
	e.Fail = failing("list")
	assert.Contains(t, e.evict("dev"), "is ending", "the cache decides if the budgets cannot be listed")
	e.Fail = nil
	assert.Empty(t, e.evict("dev"))
	assert.Nil(t, e.drain(pod))
}

func TestAnUnreachablePodIsRefusedOnlyIfItWasHeld(t *testing.T) {
	held := fakepods.Pod("held")
	e := newEvictions(t, held, hold.Budget(held, 0), fakepods.Pod("idle"))
	e.seen = e.Unreachable(watchers.Unknown)
	assert.Contains(t, e.evict("held"), "the tracker does not answer")
	assert.Empty(t, e.evict("idle"))
}

// A set that swaps login-protector's label for ours has left one cache before it enters the other.
func TestAPodStaysHeldWhileItsSetIsInNeitherCache(t *testing.T) {
	set := fakepods.Set("db", 1)
	e := newEvictions(t, fakepods.PodOf(set, 0, "new"))
	require.NoError(t, e.API.Create(t.Context(), set))
	assert.Contains(t, e.evict("db-0"), "is held")

	e.Patch(set, `{"metadata": {"labels": null}}`)
	assert.Empty(t, e.evict("db-0"), "a real opt-out counts")
}

func TestAPodIsHeldBeforeItIsEnrolled(t *testing.T) {
	set := fakepods.Set("db", 1)
	labelled, member := fakepods.Pod("dev"), fakepods.PodOf(set, 0, "new")
	delete(labelled.Labels, hold.LabelPodUID)
	delete(member.Labels, hold.LabelPodUID)
	e := newEvictions(t, set, labelled, member)
	assert.Contains(t, e.evict("dev"), "is held")
	assert.Contains(t, e.evict("db-0"), "is held")
}

func TestAnUnrelatedPodIsAllowedWithoutAnAPICallOrAProbe(t *testing.T) {
	set := fakepods.Set("db", 1)
	plain, member := fakepods.Pod("web"), fakepods.PodOf(set, 0, "new")
	set.Labels, plain.Labels, member.Labels = nil, nil, nil
	e := newEvictions(t, set, plain, member)
	for _, name := range []string{"web", "db-0", "no-such-pod"} {
		assert.Empty(t, e.evict(name))
	}
	assert.Zero(t, e.Calls.Load())
	assert.Zero(t, e.probes.Load())
}

func TestAReleaseCountsBeforeTheCacheShowsIt(t *testing.T) {
	pod := fakepods.Pod("dev")
	e := newEvictions(t, pod)
	e.Patch(pod, `{"metadata": {"annotations": {"holdfast.dev/release": "true"}}}`)
	assert.Empty(t, e.evict("dev"))
	assert.Zero(t, e.probes.Load(), "a hung tracker must not delay a release")
}

func TestARefusalStandsWhenTheAPIServerFails(t *testing.T) {
	for _, verb := range []string{"get", "patch"} {
		pod := fakepods.Pod("dev")
		e := newEvictions(t, pod)
		e.Fail = failing(verb)
		assert.Contains(t, e.evict("dev"), "is held", verb)
		assert.Nil(t, e.drain(pod), verb)
	}
}

func TestAnEvictionThatCannotBeJudgedIsLeftToTheAPIServer(t *testing.T) {
	e := newEvictions(t, fakepods.Pod("dev"))
	assert.Empty(t, e.review(request(t, "dev", "drainer", "not an eviction")))
	earlier := policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions("an-earlier-pod")}}
	assert.Empty(t, e.review(request(t, "dev", "drainer", earlier)))
}

func TestDryRunsRolloutsAndOptionalEvictorsAreRefusedButStartNoDeadline(t *testing.T) {
	pod := fakepods.Pod("dev")
	e := newEvictions(t, pod)
	dryRequest := request(t, "dev", "drainer", policyv1.Eviction{})
	dryRequest.DryRun = new(true)
	for _, req := range []admission.Request{
		dryRequest,
		request(t, "dev", "drainer", policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}}),
		request(t, "dev", "system:serviceaccount:kube-system:descheduler", policyv1.Eviction{}),
		request(t, "dev", "holdfast", policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{hold.AnnotationRollout: "true"}}}),
	} {
		assert.Contains(t, e.review(req), "A real drain would end the hold after 1h")
		assert.Nil(t, e.drain(pod))
	}
}

func TestAnOptionalEvictorDoesNotKeepADrainAlive(t *testing.T) {
	pod := fakepods.Pod("dev")
	e := newEvictions(t, pod)
	e.evict("dev")
	first := e.drain(pod)
	e.Clock.Step(time.Minute)
	assert.Contains(t, e.review(request(t, "dev", "system:serviceaccount:vpa:vpa-updater", policyv1.Eviction{})), "is held")
	assert.Equal(t, first, e.drain(pod))
}

func TestOnlyADryRunIsAnsweredAsAPing(t *testing.T) {
	e := newEvictions(t)
	ping := request(t, "no-such-pod", "doctor", policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{hold.AnnotationPing: ""}}})
	assert.Empty(t, e.review(ping))
	ping.DryRun = new(true)
	assert.Equal(t, hold.PingAnswer, e.review(ping))
}

func TestAnIdleTerminalGetsOneLastMessage(t *testing.T) {
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: fakepods.Namespace, Name: "team"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
	}
	e := newEvictions(t, fakepods.Pod("dev"), budget)
	e.seen = e.Idle()
	e.seen.Value = []watchers.Session{{User: "ann", Terminal: "pts/0"}}
	assert.Empty(t, e.evict("dev"))
	assert.Empty(t, e.told, "the team's budget refuses, so the pod stays")

	require.NoError(t, e.API.Delete(t.Context(), budget))
	e.Sync()
	dry := request(t, "dev", "drainer", policyv1.Eviction{})
	dry.DryRun = new(true)
	assert.Empty(t, e.review(dry))
	assert.Empty(t, e.told)

	assert.Empty(t, e.evict("dev"))
	assert.Empty(t, e.evict("dev"))
	assert.Equal(t, []trackerapi.Warning{{Kind: trackerapi.WarnEvicting, RequestedBy: "drainer", Deadline: e.Clock.Now()}}, e.told)
}
