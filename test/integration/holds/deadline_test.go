package holds

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

func (s *space) drainRecord(pod *corev1.Pod) *corev1.PodCondition {
	s.Helper()
	return podstatus.Condition(s.pod(pod.Name), hold.ConditionDrain)
}

// drainUntilEvicted retries as a drain does, and returns when the pod went.
func (s *space) drainUntilEvicted(pod *corev1.Pod) time.Time {
	s.Helper()
	s.Eventually("the eviction", func() bool {
		status, err := s.evict(pod, metav1.DeleteOptions{})
		require.Contains(s, []int{429, 201}, status, err)
		return status == 201
	})
	return time.Now()
}

func TestADrainWarnsTwiceAndEndsTheHoldAtTheAdminsMaximum(t *testing.T) {
	withWebhooks(t, fastPolls+"holds: {maxDrainDeadline: 12s}")
	s := newSpace(t)
	pod, session := s.heldPod("dev")
	s.annotate(pod, hold.AnnotationDrainDeadline, "10d")

	began := time.Now()
	assert.GreaterOrEqual(t, s.drainUntilEvicted(pod).Sub(began), 12*time.Second)
	assert.Equal(t, 2, strings.Count(session.Output(), node.Name), session.Output())
	s.AwaitEvent("dev", "DrainRequested", "the hold ends at")
	s.AwaitEvent("dev", "Released", "the drain deadline passed")
}

func TestDryRunsAndRolloutsStartNoDeadline(t *testing.T) {
	op := withWebhooks(t, fastPolls)
	s := newSpace(t)
	pod, _ := s.heldPod("dev")

	status, _ := s.evict(pod, dryRun)
	assert.Equal(t, 429, status)
	eviction := &policyv1.Eviction{TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"}, ObjectMeta: metav1.ObjectMeta{Name: "dev"}}
	post := func(params ...string) error {
		request := cluster.Clientset.CoreV1().RESTClient().Post().Namespace(s.Namespace).Resource("pods").Name("dev").SubResource("eviction").Body(eviction)
		for _, name := range params {
			request.Param(name, "All")
		}
		return request.Do(t.Context()).Error()
	}
	assert.ErrorContains(t, post("dryRun"), "is held")
	eviction.Annotations = text{hold.AnnotationRollout: "true"}
	assert.ErrorContains(t, post(), "is held")

	s.throughPolls(op, "no deadline", func() bool { return s.drainRecord(pod) == nil })
	s.assertEviction(pod, 429)
	assert.NotNil(t, s.drainRecord(pod))
}

func TestTheDeadlineSurvivesARestartAndATenantsEdits(t *testing.T) {
	first := withWebhooks(t, fastPolls)
	s := newSpace(t)
	pod, _ := s.heldPod("dev")
	s.assertEviction(pod, 429)
	started := s.drainRecord(pod).LastTransitionTime

	first.Kill()
	startOperator(t, operatorproc.Options{Settings: fastPolls, Webhooks: true})
	s.Patch(pod, `{"metadata": {"annotations": null, "labels": {"holdfast.dev/protect": null}}}`)
	s.awaitFree(pod)
	s.Patch(pod, `{"metadata": {"labels": {"holdfast.dev/protect": "true"}}}`)
	s.awaitHeld(pod)

	_, err := s.evict(pod, metav1.DeleteOptions{})
	assert.ErrorContains(t, err, hold.Timestamp(started.Add(time.Hour)))
	assert.Equal(t, started, s.drainRecord(pod).LastTransitionTime)
}

func TestUncordoningCancelsTheDeadline(t *testing.T) {
	withWebhooks(t, fastPolls)
	s := newSpace(t)
	pod, _ := s.heldPod("dev")
	_, err := cluster.Kubectl(t.Context(), "cordon", node.Name)
	require.NoError(t, err)
	s.assertEviction(pod, 429)
	_, err = cluster.Kubectl(t.Context(), "uncordon", node.Name)
	require.NoError(t, err)

	s.AwaitEvent("dev", "DrainCancelled", "was uncordoned")
	assert.Nil(t, s.drainRecord(pod))
	assert.True(t, s.held(pod))
}

func TestADeadlineStandsWhileTheDrainTriesAndGoesWhenItStops(t *testing.T) {
	withWebhooks(t, fastPolls+"holds: {drainDeadline: 1s, drainAbandonedAfter: 4s}")
	s := newSpace(t)
	s.Create(teamBudget("team", "dev", 1)) // So the drain goes on being refused after our deadline.
	pod, _ := s.heldPod("dev")
	s.assertEviction(pod, 429)
	started := s.drainRecord(pod).LastTransitionTime

	for time.Since(started.Time) < 8*time.Second {
		s.assertEviction(pod, 429)
		require.Equal(t, started, s.drainRecord(pod).LastTransitionTime)
		time.Sleep(200 * time.Millisecond)
	}
	s.Eventually("the hold to end", func() bool { return !s.held(pod) })
	s.AwaitEvent("dev", "DrainCancelled", "drainAbandonedAfter")
	s.awaitHeld(pod)
}

func TestATrackerThatCannotWarnIsReported(t *testing.T) {
	withWebhooks(t, fastPolls)
	s := newSpace(t)
	s.Create(protectedPod("dev"))
	pod := s.readyPod("dev")
	require.NoError(t, node.StopTracker(pod))
	s.serveOn(pod, "8080", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/status" {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, `{"total": 1, "processes": [{"pid": "42", "command": "bash", "user": "app"}]}`)
	})
	s.awaitHeld(pod)
	s.assertEviction(pod, 429)
	s.AwaitEvent("dev", "WarningNotDelivered", "cannot write to terminals")
}
