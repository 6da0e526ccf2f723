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
)

func (s *space) drainRecord(pod *corev1.Pod) *corev1.PodCondition {
	s.Helper()
	return podstatus.Condition(s.pod(pod.Name), hold.ConditionDrain)
}

// startDrain retries as a drain does, until the pod has a deadline. A busy webhook refuses first and writes later.
func (s *space) startDrain(pod *corev1.Pod) (drain *corev1.PodCondition) {
	s.Helper()
	s.Eventually("the drain to be recorded", func() bool {
		s.assertEviction(pod, 429)
		drain = s.drainRecord(pod)
		return drain != nil
	})
	return drain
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

// These cases mostly wait for a limit to pass, and no limit disturbs another case, so they share the wait.
func TestWithWebhooksAndShortLimits(t *testing.T) {
	withWebhooks(t, fastPolls+"holds: {maxDrainDeadline: 12s, drainAbandonedAfter: 4s, unknownTimeout: 5s, autoscalerHints: true}")
	runTogether(t, map[string]func(*testing.T, *space){
		"a drain warns twice and ends the hold at the admin's maximum":    drainEndsAtTheMaximum,
		"a deadline stands while the drain tries, and goes when it stops": deadlineFollowsTheDrain,
		"dry runs and rollouts start no deadline":                         dryRunsStartNoDeadline,
		"a tracker that cannot warn is reported":                          trackerCannotWarn,
		"a team's budget never turns a refusal into a 500":                teamBudgetCausesNo500,
		"a rollout waits for an unreachable pod until unknownTimeout":     rolloutWaitsForUnknownTimeout,
		"the descheduler is refused, and starts no deadline":              deschedulerStartsNoDeadline,
		"an old hold is warned and ends with no drain":                    oldHoldEnds,
		"an idle terminal is shown, and gets a last message":              idleTerminalIsTold,
		"a release for one hold spares the next session":                  releaseOnceSparesTheNextSession,
		"a pod stays held when its set is deleted and made again":         orphanStaysHeld,
		"autoscaler hints come and go with the hold":                      hintsFollowTheHold,
	})
}

func drainEndsAtTheMaximum(t *testing.T, s *space) {
	pod, session := s.heldPod("dev")
	s.annotate(pod, hold.AnnotationDrainDeadline, "10d")

	began := time.Now()
	assert.GreaterOrEqual(t, s.drainUntilEvicted(pod).Sub(began), 12*time.Second)
	assert.Equal(t, 2, strings.Count(session.Output(), node.Name), session.Output())
	s.AwaitEvent("dev", "DrainRequested", "the hold ends at")
	s.AwaitEvent("dev", "Released", "the drain deadline passed")
}

func dryRunsStartNoDeadline(t *testing.T, s *space) {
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

	s.Throughout(time.Second, "no deadline", func() bool { return s.drainRecord(pod) == nil })
	s.startDrain(pod)
}

func TestTheDeadlineSurvivesARestartAndATenantsEdits(t *testing.T) {
	withWebhooks(t, fastPolls)
	s := newSpace(t)
	pod, _ := s.heldPod("dev")
	started := s.startDrain(pod).LastTransitionTime

	crash()
	withWebhooks(t, fastPolls)
	s.Patch(pod, `{"metadata": {"annotations": null, "labels": {"holdfast.dev/protect": null}}}`)
	s.awaitFree(pod)
	s.Patch(pod, `{"metadata": {"labels": {"holdfast.dev/protect": "true"}}}`)
	s.awaitHeld(pod)

	_, err := s.evict(pod, metav1.DeleteOptions{})
	assert.ErrorContains(t, err, hold.Timestamp(started.Add(time.Hour)))
	assert.Equal(t, started, s.drainRecord(pod).LastTransitionTime)
}

func deadlineFollowsTheDrain(t *testing.T, s *space) {
	s.Create(teamBudget("team", "dev", 1)) // So the drain goes on being refused after our deadline.
	pod, _ := s.heldPod("dev")
	s.annotate(pod, hold.AnnotationDrainDeadline, "1s")
	started := s.startDrain(pod).LastTransitionTime

	// Had it not been retried, the drain would have counted as abandoned after six seconds.
	s.Eventually("an attempt to be recorded after that", func() bool {
		s.assertEviction(pod, 429)
		drain := s.drainRecord(pod)
		require.NotNil(t, drain)
		require.Equal(t, started, drain.LastTransitionTime)
		return drain.LastProbeTime.Sub(started.Time) >= 7*time.Second
	})
	s.Eventually("the hold to end", func() bool { return !s.held(pod) })
	s.AwaitEvent("dev", "DrainCancelled", "drainAbandonedAfter")
	s.awaitHeld(pod)
}

func trackerCannotWarn(t *testing.T, s *space) {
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
