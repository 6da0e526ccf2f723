package watchers_test

import (
	"cmp"
	"context"
	"errors"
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
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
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

func located(at watchers.TTYEndpoints, err error) func(context.Context, *corev1.Pod) (watchers.TTYEndpoints, error) {
	return func(context.Context, *corev1.Pod) (watchers.TTYEndpoints, error) { return at, err }
}

func probeOnce(t *testing.T, pod *corev1.Pod, at watchers.TTYEndpoints, timeout time.Duration) watchers.Observation[[]watchers.Session] {
	t.Helper()
	return probeWith(t, pod, watchers.TTYConfig{Locate: located(at, nil), Tuning: watchers.Tuning{Timeout: timeout}})
}

func probeWith(t *testing.T, pod *corev1.Pod, config watchers.TTYConfig) watchers.Observation[[]watchers.Session] {
	t.Helper()
	config.Topic = bus.NewObjectTopic[*corev1.Pod]("pods")
	config.List = func(context.Context) ([]*corev1.Pod, error) { return nil, nil }
	config.Tuning.Timeout = cmp.Or(config.Tuning.Timeout, time.Minute)
	watcher, err := watchers.NewTTYWatcher(config)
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

func TestTTYWatcherLeavesOutIdleTerminals(t *testing.T) {
	at := watchers.TTYEndpoints{Sidecar: serve(t, answer(`{"total": 2, "sessions": [
		{"kind": "terminal", "terminal": "pts/0", "idleSeconds": 60}, {"kind": "terminal", "terminal": "pts/1", "idleSeconds": 59}]}`))}
	for timeout, want := range map[time.Duration]int{0: 2, time.Minute: 1, time.Second: 0} {
		at.IdleTimeout = timeout
		seen := probeOnce(t, runningPod(), at, time.Minute)
		assert.Len(t, seen.Value, want)
		assert.Equal(t, want == 0, seen.State == watchers.Absent)
	}
}

func TestTTYWatcherListsIdleTerminalsOnlyIfAskedAndOnlyWhileAbsent(t *testing.T) {
	const idle, active = `{"terminal": "pts/0", "idleSeconds": 60}`, `{"terminal": "pts/1"}`
	for _, c := range []struct {
		listIdle bool
		sessions string
		state    watchers.State
		want     []watchers.Session
	}{
		{false, idle, watchers.Absent, nil},
		{true, "", watchers.Absent, nil},
		{true, idle, watchers.Absent, []watchers.Session{{Kind: watchers.SessionTerminal, Terminal: "pts/0"}}},
		{true, idle + "," + active, watchers.Present, []watchers.Session{{Kind: watchers.SessionTerminal, Terminal: "pts/1"}}},
	} {
		at := watchers.TTYEndpoints{Sidecar: serve(t, answer(`{"total": 2, "sessions": [`+c.sessions+`]}`)), IdleTimeout: time.Minute}
		seen := probeWith(t, runningPod(), watchers.TTYConfig{Locate: located(at, nil), ListIdle: c.listIdle})
		assert.Equal(t, c.state, seen.State, c)
		for i, s := range seen.Value {
			assert.Equal(t, c.state == watchers.Present, s.LastActive.IsZero(), c)
			seen.Value[i].LastActive = time.Time{}
		}
		assert.Equal(t, c.want, seen.Value, c)
	}
}

func TestTTYWatcherNeverTakesAnOverLongListForIdle(t *testing.T) {
	body := `{"total": 0, "sessions": [` + strings.Repeat(`{"idleSeconds": 60},`, 1000) + `{}]}`
	seen := probeOnce(t, runningPod(), watchers.TTYEndpoints{Sidecar: serve(t, answer(body)), IdleTimeout: time.Second}, time.Minute)
	assert.Equal(t, watchers.Present, seen.State)
}

func TestABlindTrackerProvesWorkButNotItsAbsence(t *testing.T) {
	for sessions, want := range map[string]watchers.State{``: watchers.Unknown, `{"idleSeconds": 60}`: watchers.Unknown, `{"kind": "command"}`: watchers.Present} {
		sidecar := serve(t, answer(`{"total": 0, "blind": "no terminal\nin /proc", "sessions": [`+sessions+`]}`))
		seen := probeOnce(t, runningPod(), watchers.TTYEndpoints{Sidecar: sidecar, IdleTimeout: time.Second}, time.Minute)
		require.Equal(t, want, seen.State, sessions)
		if want == watchers.Unknown {
			assert.EqualError(t, seen.Err, "the tracker is blind: no terminal in /proc")
		}
	}
}

func TestEndpointsBesideAnErrorOfLocateAreAsked(t *testing.T) {
	noTracker := errors.New("no tracker on the node")
	probe := func(at watchers.TTYEndpoints) watchers.Observation[[]watchers.Session] {
		return probeWith(t, runningPod(), watchers.TTYConfig{Locate: located(at, noTracker)})
	}
	busy := func(body string) string { return "http://" + serve(t, answer(body)).String() }
	assert.Equal(t, watchers.Present, probe(watchers.TTYEndpoints{BusyURL: busy(`{"busy": true}`)}).State)
	assert.Equal(t, watchers.Present, probe(watchers.TTYEndpoints{Sidecar: serve(t, answer(`{"total": 1}`))}).State)
	assert.ErrorIs(t, probe(watchers.TTYEndpoints{BusyURL: busy(`{"busy": false}`)}).Err, noTracker)
	assert.EqualError(t, probe(watchers.TTYEndpoints{}).Err, noTracker.Error())
}

func TestTTYWatcherCombinesTrackerAndBusyProbe(t *testing.T) {
	const broken = "?"
	for _, c := range []struct {
		tracker, probe string
		want           watchers.State
	}{
		{`{"total": 0}`, `{"busy": false}`, watchers.Absent},
		{`{"total": 0}`, `{"busy": true, "reason": "job"}`, watchers.Present},
		{`{"total": 1}`, `{"busy": false}`, watchers.Present},
		{`{"total": 1}`, broken, watchers.Present},
		{broken, `{"busy": true}`, watchers.Present},
		{broken, `{"busy": false}`, watchers.Unknown},
		{`{"total": 0}`, `{}`, watchers.Unknown},
		{`{"total": 0}`, `{"busy": "yes"}`, watchers.Unknown},
	} {
		at := watchers.TTYEndpoints{Sidecar: serve(t, answer(c.tracker)), BusyURL: "http://" + serve(t, answer(c.probe)).String()}
		assert.Equal(t, c.want, probeOnce(t, runningPod(), at, time.Minute).State, c)
	}
}

func TestAHungBusyProbeDoesNotHideALogin(t *testing.T) {
	hung := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	at := watchers.TTYEndpoints{Sidecar: serve(t, answer(`{"total": 1}`)), BusyURL: "http://" + hung.String()}
	assert.Equal(t, watchers.Present, probeOnce(t, runningPod(), at, 5*time.Second).State)
}

func TestTTYWatcherAsksANodeOncePerSweepAndAfreshForALiveProbe(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, `{"containers": [
			{"id": "busy", "sessions": [{"kind": "terminal", "terminal": "pts/0"}]},
			{"id": "idle"},
			{"id": "unreadable", "error": "permission denied"},
			{"id": "restarted"}, {"id": "too-new", "podUID": "restarted", "sessions": [{"kind": "command"}]},
			{"id": "sandbox", "podUID": "invisible"}]}`)
	}))
	t.Cleanup(server.Close)
	want := map[string]watchers.State{
		"busy": watchers.Present, "idle": watchers.Absent, "unreadable": watchers.Unknown, "restarted": watchers.Present, "invisible": watchers.Unknown,
	}
	var pods []*corev1.Pod
	for name := range want {
		pod := runningPod()
		pod.Name, pod.UID = name, types.UID(name)
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", ContainerID: "containerd://" + name, Ready: true}}
		pods = append(pods, pod)
	}
	watcher, err := watchers.NewTTYWatcher(watchers.TTYConfig{
		Topic: bus.NewObjectTopic[*corev1.Pod]("pods"),
		List:  func(context.Context) ([]*corev1.Pod, error) { return pods, nil },
		Locate: func(context.Context, *corev1.Pod) (watchers.TTYEndpoints, error) {
			return watchers.TTYEndpoints{Node: netip.MustParseAddrPort(server.Listener.Addr().String())}, nil
		},
		NodeTLS: server.Client().Transport.(*http.Transport).TLSClientConfig,
		Tuning:  watchers.Tuning{Interval: time.Hour, Timeout: time.Minute, Concurrency: 1},
	})
	require.NoError(t, err)
	mgr := bustest.NewManager(t)
	require.NoError(t, mgr.Add(watcher))
	bustest.Start(t, mgr)

	for _, pod := range pods {
		require.Eventually(t, func() bool { return !watcher.Get(pod).Since.IsZero() }, time.Minute, time.Millisecond)
		assert.Equal(t, want[pod.Name], watcher.Get(pod).State, pod.Name)
		if pod.Name == "busy" {
			assert.Equal(t, "app", watcher.Get(pod).Value[0].Container)
		}
	}
	assert.EqualValues(t, 1, requests.Load())
	watcher.Refresh(t.Context(), pods[0])
	assert.EqualValues(t, 2, requests.Load())
}
