package holds

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

func (s *space) namespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}
}

func TestTheNearestLabelAndOptionsApplyToPodsThatAlreadyRun(t *testing.T) {
	s := parallelSpace(t)
	web := guardedDeployment("web", 1)
	web.Labels = nil
	s.Create(web)
	s.Eventually("the pod", func() bool { return len(s.pods()) == 1 })
	pod := s.readyPod(s.pods()[0].Name)
	s.login(pod)
	idleTimeout := func(want time.Duration) {
		s.Eventually("the idle timeout "+want.String(), func() bool {
			report := hold.ReadReport(s.pod(pod.Name))
			return report != nil && report.IdleTimeout.Duration == want
		})
	}

	s.Patch(s.namespace(), `{"metadata": {"labels": {"holdfast.dev/protect": "true"}, "annotations": {"holdfast.dev/idle-timeout": "2h"}}}`)
	s.awaitHeld(pod)
	idleTimeout(2 * time.Hour)
	s.annotate(web, hold.AnnotationIdleTimeout, "3h") // The Deployment has no label.
	idleTimeout(3 * time.Hour)
	s.Patch(web, `{"metadata": {"annotations": {"holdfast.dev/idle-timeout": null}}}`)
	idleTimeout(2 * time.Hour)

	s.Patch(web, `{"metadata": {"labels": {"holdfast.dev/protect": "false"}}}`)
	s.awaitNoTrace(pod)
	s.Patch(web, `{"metadata": {"labels": {"holdfast.dev/protect": "yes"}}}`)
	s.AwaitEvent("web", "InvalidLabel", `"yes"`)
	s.awaitHeld(pod)

	s.Patch(web, `{"metadata": {"labels": {"holdfast.dev/protect": "true"}}}`)
	s.Patch(s.namespace(), `{"metadata": {"labels": {"holdfast.dev/protect": null}, "annotations": null}}`)
	idleTimeout(time.Hour)
	s.Patch(web, `{"metadata": {"labels": {"holdfast.dev/protect": null}}}`)
	s.awaitNoTrace(pod)
	assert.True(t, s.intact(pod))
}

func TestAHoldByHandOnANodeCoversItsOptedInPods(t *testing.T) {
	withWebhooks(t, fastPolls)
	s := newSpace(t)
	s.Create(protectedPod("dev"))
	s.Create(plainPod("other"))
	pod, other := s.readyPod("dev"), s.readyPod("other")
	host := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}

	s.annotate(host, hold.AnnotationHoldReason, "disk recovery")
	s.annotate(host, hold.AnnotationHoldUntil, hold.Timestamp(time.Now().Add(100*time.Hour)))
	s.awaitHeld(pod)
	s.AwaitEvent("dev", "InvalidOptions", "maximum of 1d applies")
	status, err := s.evict(pod, dryRun)
	assert.Equal(t, 429, status)
	assert.ErrorContains(t, err, `for "disk recovery"`)
	assert.WithinDuration(t, time.Now().Add(24*time.Hour), podstatus.Condition(s.pod("dev"), hold.ConditionManual).LastProbeTime.Time, 10*time.Minute)
	assert.True(t, hold.ActivityOf(s.pod("dev")).Never, "a hold by hand is no activity")
	s.assertEviction(other, 201)

	s.Patch(host, `{"metadata": {"annotations": {"holdfast.dev/hold-until": null, "holdfast.dev/hold-reason": null}}}`)
	s.awaitFree(pod)
}

func TestAnIdlePodHasItsLastActivityAndCostsNoWrites(t *testing.T) {
	s := parallelSpace(t)
	s.Create(protectedPod("unused"))
	pod, session := s.heldPod("dev")
	assert.True(t, hold.ActivityOf(s.pod("dev")).Now)
	assert.Empty(t, s.metric(operator, "holdfast_pod_idle_seconds", s.label(), `pod="dev"`))

	before := time.Now().Truncate(time.Second)
	session.Logout()
	s.awaitFree(pod)
	pods := s.readyPods(2)
	assert.WithinRange(t, hold.ActivityOf(&pods[0]).IdleSince, before, time.Now())
	assert.Equal(t, hold.Activity{IdleSince: pods[1].CreationTimestamp.UTC(), Never: true}, hold.ActivityOf(&pods[1]))
	s.Eventually("both series", func() bool { return len(s.metric(operator, "holdfast_pod_idle_seconds", s.label())) == 2 })
	s.throughPolls(operator, "nothing is written", func() bool { return s.pod("dev").ResourceVersion == pods[0].ResourceVersion })
}
