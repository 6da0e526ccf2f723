package webhook_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/webhook"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
)

func visit(t *testing.T, pod, verb, user string, tty bool) admission.Request {
	t.Helper()
	req := request(t, pod, user, corev1.PodExecOptions{Container: "app", TTY: tty, Command: []string{"secret-argument"}})
	req.SubResource = verb
	return req
}

// admit asserts that each request is allowed, and returns once all of them have been recorded or dropped.
func admit(t *testing.T, c *fakepods.Cluster, requests ...admission.Request) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		visits := webhook.NewVisits(c.Client, c.Cache, events.NewRecorder(c, "Visit"), c.Clock)
		go func() { assert.NoError(t, visits.Start(t.Context())) }()
		for _, req := range requests {
			assert.True(t, visits.Handle(t.Context(), req).Allowed)
			time.Sleep(time.Minute) // On the fake clock, this outlasts every retry of a conflict.
		}
	})
}

// The cache never catches up here, so every patch after the first begins with a conflict.
func TestExecsAndAttachesAreRecordedAndTerminalsGetAnEvent(t *testing.T) {
	pod := fakepods.Pod("dev")
	c := fakepods.New(t, pod)
	admit(t, c, visit(t, "dev", "exec", "ann", true), visit(t, "dev", "attach", "b\x1bob", true),
		visit(t, "dev", "exec", "script", false), visit(t, "dev", "exec", "script", false))

	now := c.Clock.Now()
	assert.Equal(t, []hold.Visit{
		{User: "ann", Verb: "exec", Container: "app", TTY: true, At: now},
		{User: "bob", Verb: "attach", Container: "app", TTY: true, At: now},
		{User: "script", Verb: "exec", Container: "app", At: now},
	}, hold.Visits(fakepods.Get(c, pod)))
	assert.Equal(t, []string{"Entered: ann opened a terminal with exec", "Entered: bob opened a terminal with attach"}, c.Events())
	assert.NotContains(t, fmt.Sprint(fakepods.Get(c, pod)), "secret-argument")
}

func TestDryRunsAndVisitsToUnrelatedPodsCostNoAPICall(t *testing.T) {
	other := fakepods.Pod("other-0")
	other.Labels = nil
	c := fakepods.New(t, fakepods.Pod("dev"), other)
	dry := visit(t, "dev", "exec", "ann", true)
	dry.DryRun = new(true)
	admit(t, c, dry, visit(t, "other-0", "exec", "ann", true))
	assert.Zero(t, c.Calls.Load())
}

func TestNoVisitIsWrittenAfterAnOptOutThatTheCacheHasMissed(t *testing.T) {
	pod := fakepods.Pod("dev")
	c := fakepods.New(t, pod)
	c.Patch(pod, `{"metadata": {"labels": null}}`)
	admit(t, c, visit(t, "dev", "exec", "ann", true))
	assert.Empty(t, fakepods.Get(c, pod).Annotations)
	assert.Empty(t, c.Events())
}

func TestAVisitIsAllowedEvenIfItCannotBeRecorded(t *testing.T) {
	c := fakepods.New(t, fakepods.Pod("dev"))
	c.Fail = failing("patch")
	req := visit(t, "dev", "exec", "ann", true)
	admit(t, c, req)
	assert.Empty(t, c.Events())

	// With no worker running, the backlog overflows. synctest fails the test if Handle then blocks.
	synctest.Test(t, func(t *testing.T) {
		visits := webhook.NewVisits(c.Client, c.Cache, events.NewRecorder(c, "Visit"), c.Clock)
		for range 2000 {
			assert.True(t, visits.Handle(t.Context(), req).Allowed)
		}
	})
}
