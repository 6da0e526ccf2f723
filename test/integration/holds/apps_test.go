package holds

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/apps"
)

func TestBusyWhenJudgesAnApplicationsOwnReply(t *testing.T) {
	s := parallelSpace(t)
	s.Create(protectedPod("runner"))
	pod := s.readyPod("runner")
	var jobs atomic.Int32
	jobs.Store(2)
	s.serveOn(pod, "8888", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, `{"jobs": %d}`, jobs.Load()) })

	s.Patch(pod, `{"metadata": {"annotations": {"holdfast.dev/busy-probe": "8888/status", "holdfast.dev/busy-when": "body.jobs > 0"}}}`)
	s.awaitHeld(pod)
	s.annotate(pod, hold.AnnotationBusyWhen, "body.jobs >> 0")
	s.AwaitEvent("runner", "InvalidOptions", "line 1, column 12")
	s.throughPolls(operator, "a bad expression does not end the hold", func() bool { return s.held(pod) })

	s.annotate(pod, hold.AnnotationBusyWhen, "body.jobs > 0")
	jobs.Store(0)
	s.awaitFree(pod)
}

func applicationIsNotified(t *testing.T, s *space) {
	runner := guardedDeployment("runner", 1)
	runner.Annotations = text{hold.AnnotationNotify: "8888/drain"}
	pod, _ := s.holdOne(runner, 1, 0)
	notices := make(chan apps.Notice, 16)
	s.serveOn(pod, "8888", func(w http.ResponseWriter, r *http.Request) {
		var notice apps.Notice
		if r.Method == http.MethodPost && r.URL.Path == "/drain" && json.NewDecoder(r.Body).Decode(&notice) == nil {
			notices <- notice
		}
		w.WriteHeader(http.StatusNoContent)
	})

	next := func() apps.Notice {
		s.Eventually("a notice", func() bool { return len(notices) > 0 })
		return <-notices
	}

	s.Patch(runner, `{"spec": {"replicas": 0}}`)
	started := next()
	assert.Equal(t, []string{apps.Started, "ScaleDown", "deployment/runner"}, []string{started.Event, string(started.Cause), started.RequestedBy})
	s.annotate(pod, hold.AnnotationDrainDeadline, "3h")
	moved := next()
	assert.Equal(t, apps.Moved, moved.Event)
	assert.Equal(t, 2*time.Hour, moved.Deadline.Sub(started.Deadline))
	s.Patch(runner, `{"spec": {"replicas": 1}}`)
	assert.Equal(t, apps.Notice{Event: apps.Cancelled, Namespace: s.Namespace, Pod: pod.Name}, next())
}
