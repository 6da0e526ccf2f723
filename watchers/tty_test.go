package watchers_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

func runningPod() *corev1.Pod {
	return &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "127.0.0.1"}}
}

func serve(t *testing.T, handler http.HandlerFunc) netip.AddrPort {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return netip.MustParseAddrPort(server.Listener.Addr().String())
}

func answer(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func probeOnce(t *testing.T, pod *corev1.Pod, at watchers.TTYEndpoints, timeout time.Duration) watchers.Observation[[]watchers.Session] {
	t.Helper()
	watcher, err := watchers.NewTTYWatcher(watchers.TTYConfig{
		Topic:  bus.NewObjectTopic[*corev1.Pod]("pods"),
		List:   func(context.Context) ([]*corev1.Pod, error) { return nil, nil },
		Locate: func(context.Context, *corev1.Pod) (watchers.TTYEndpoints, error) { return at, nil },
		Tuning: watchers.Tuning{Timeout: timeout},
	})
	require.NoError(t, err)
	return watcher.Refresh(t.Context(), pod)
}

func probeSidecar(t *testing.T, handler http.HandlerFunc) watchers.Observation[[]watchers.Session] {
	t.Helper()
	return probeOnce(t, runningPod(), watchers.TTYEndpoints{Sidecar: serve(t, handler)}, time.Minute)
}

func TestTTYWatcherReadsLoginProtectorsTracker(t *testing.T) {
	seen := probeSidecar(t, answer(`{"total": 2, "processes": [
		{"pid": "42", "command": "ba\u001bsh", "user": "app\n"}, {"pid": "43", "command": "vi", "user": "app\n"}]}`))
	require.Equal(t, watchers.Present, seen.State, seen.Err)
	require.Len(t, seen.Value, 1)
	assert.Equal(t, "bash", seen.Value[0].Command)
	assert.Equal(t, "app ", seen.Value[0].User)

	assert.Equal(t, watchers.Present, probeSidecar(t, answer(`{"total": 1}`)).State)
	assert.Equal(t, watchers.Absent, probeSidecar(t, answer(`{"total": 0, "processes": null}`)).State)
}

func TestTTYWatcherNeverTakesABadReplyForIdle(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"not a tracker":  answer(`{"status": "ok"}`),
		`valid "total"`:  answer(`{"total": -1}`),
		"JSON we expect": answer(`<html>`),
		"unexpected end": answer(`{"total": 0`),
		"more than":      answer(`{"total": 0}` + strings.Repeat(" ", 1<<20)),
		"answered HTTP 5": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"total": 0}`, http.StatusInternalServerError)
		},
	} {
		seen := probeSidecar(t, handler)
		assert.Equal(t, watchers.Unknown, seen.State, want)
		assert.ErrorContains(t, seen.Err, want)
	}
}

func TestTTYWatcherFollowsNoRedirect(t *testing.T) {
	var followed atomic.Bool
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { followed.Store(true) })
	seen := probeSidecar(t, http.RedirectHandler("http://"+elsewhere.String(), http.StatusFound).ServeHTTP)
	assert.ErrorContains(t, seen.Err, "HTTP 302")
	assert.False(t, followed.Load())
}

func TestTTYWatcherGivesUpOnAReplyThatNeverEnds(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"total": 0`)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	seen := probeOnce(t, runningPod(), watchers.TTYEndpoints{Sidecar: address}, 50*time.Millisecond)
	assert.ErrorIs(t, seen.Err, context.DeadlineExceeded)
}

func TestTTYWatcherTrustsTheKubeletThatNothingRuns(t *testing.T) {
	down := watchers.TTYEndpoints{Sidecar: serve(t, http.NotFound)}
	pod := runningPod()
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app"}, {Name: "holdfast-tracker"}}
	assert.Equal(t, watchers.Absent, probeOnce(t, pod, down, time.Minute).State)

	pod.Status.ContainerStatuses[0].State.Running = &corev1.ContainerStateRunning{}
	assert.Equal(t, watchers.Unknown, probeOnce(t, pod, down, time.Minute).State)

	pod.Status.Phase = corev1.PodSucceeded
	successor := watchers.TTYEndpoints{Sidecar: serve(t, answer(`{"total": 1}`))}
	assert.Equal(t, watchers.Absent, probeOnce(t, pod, successor, time.Minute).State, "its IP is someone else's now")
}
