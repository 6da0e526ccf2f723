package watchers_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/watchers"
)

type fixedProbe struct {
	session *watchers.Session
	err     error
}

func (p fixedProbe) Busy(context.Context) (*watchers.Session, error) { return p.session, p.err }

func probeListingIdle(t *testing.T, at watchers.TTYEndpoints) watchers.Observation[[]watchers.Session] {
	t.Helper()
	return probeWith(t, runningPod(), watchers.TTYConfig{Locate: located(at, nil), ListIdle: true})
}

func TestABusyProbesSessionGoesIdleAfterItsLastActivity(t *testing.T) {
	probe := func(p fixedProbe) watchers.Observation[[]watchers.Session] {
		return probeListingIdle(t, watchers.TTYEndpoints{Busy: p, BusyURL: "never asked", IdleTimeout: time.Hour})
	}
	seen := probe(fixedProbe{session: &watchers.Session{Reason: "a\x1b kernel", LastActive: time.Now()}})
	assert.Equal(t, watchers.Present, seen.State)
	assert.Equal(t, []watchers.Session{{Kind: watchers.SessionBusy, Reason: "a kernel"}}, seen.Value)

	long := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	seen = probe(fixedProbe{session: &watchers.Session{LastActive: long}})
	assert.Equal(t, watchers.Absent, seen.State)
	assert.Equal(t, []watchers.Session{{Kind: watchers.SessionBusy, LastActive: long}}, seen.Value)

	assert.Equal(t, watchers.Present, probe(fixedProbe{session: &watchers.Session{}}).State)
	assert.Equal(t, watchers.Absent, probe(fixedProbe{}).State)
	assert.Equal(t, watchers.Unknown, probe(fixedProbe{err: errors.New("refused")}).State)
}

func TestATerminalThatDoesNotCountIsStillListedAsOpen(t *testing.T) {
	at := watchers.TTYEndpoints{Sidecar: serve(t, answer(`{"total": 1, "lookedForWork": true, "sessions": [{"kind": "terminal", "terminal": "pts/0"}]}`)), Work: "cpu"}
	seen := probeListingIdle(t, at)
	assert.Equal(t, watchers.Absent, seen.State)
	require.Len(t, seen.Value, 1)
	assert.Equal(t, "pts/0", seen.Value[0].Terminal)

	at = watchers.TTYEndpoints{Sidecar: serve(t, answer(`{"total": 0, "sessions": []}`)), Work: "gpu"}
	assert.ErrorContains(t, probeListingIdle(t, at).Err, `"gpu" is no kind of work`)
}

func TestIgnoredSessionsAreNeitherInUseNorIdle(t *testing.T) {
	at := watchers.TTYEndpoints{IdleTimeout: time.Minute, Sidecar: serve(t, answer(`{"total": 3, "sessions": [
		{"command": "probe"}, {"command": "probe", "idleSeconds": 90}, {"command": "bash", "idleSeconds": 90}]}`))}
	seen := probeWith(t, runningPod(), watchers.TTYConfig{
		Locate: located(at, nil), ListIdle: true,
		Ignore: func(_ *corev1.Pod, s watchers.Session) bool { return s.Command == "probe" },
	})
	assert.Equal(t, watchers.Absent, seen.State)
	require.Len(t, seen.Value, 1)
	assert.Equal(t, "bash", seen.Value[0].Command)
}

func kindsOf(sessions []watchers.Session) (kinds []watchers.SessionKind) {
	for _, s := range sessions {
		kinds = append(kinds, s.Kind)
	}
	return kinds
}

func TestOnlyTheKindsInWorkCount(t *testing.T) {
	sidecar := serve(t, answer(`{"total": 0, "lookedForWork": true, "sessions": [], "work": [
		{"kind": "exec"}, {"kind": "ssh", "idleSeconds": 90}, {"kind": "port-forward", "port": 80}, {"kind": "cpu"}, {"kind": "port", "port": 22},
		{"kind": "from a later tracker"}, {"kind": "extension", "command": "30m"}, {"kind": "extension", "command": "soon"}]}`))
	type kinds = []watchers.SessionKind
	for _, c := range []struct {
		work  string
		state watchers.State
		want  kinds
	}{
		{"", watchers.Absent, nil},
		{"terminal", watchers.Absent, nil},
		{"ssh,port:23", watchers.Absent, kinds{watchers.SessionSSH}},
		{"exec,ssh", watchers.Present, kinds{watchers.SessionExec, watchers.SessionExtension}},
		{"cpu,port:22,port-forward", watchers.Present, kinds{watchers.SessionCPU, watchers.SessionPort, watchers.SessionPortForward, watchers.SessionExtension}},
	} {
		seen := probeListingIdle(t, watchers.TTYEndpoints{Sidecar: sidecar, Work: c.work, IdleTimeout: time.Minute})
		assert.Equal(t, c.state, seen.State, c.work)
		assert.Equal(t, c.want, kindsOf(seen.Value), c.work)
	}
}

func TestAPodOnTheNodesNetworkHasNoForwards(t *testing.T) {
	pod := runningPod()
	pod.Spec.HostNetwork = true
	sidecar := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "exec", r.URL.Query().Get("work"))
		_, _ = io.WriteString(w, `{"total": 0, "lookedForWork": true, "sessions": [], "work": [{"kind": "port-forward", "port": 80}]}`)
	})
	assert.Equal(t, watchers.Absent, probeOnce(t, pod, watchers.TTYEndpoints{Sidecar: sidecar, Work: "exec,port-forward"}, time.Minute).State)
}

func TestTheCPUUseOfAnIgnoredExecIsIgnored(t *testing.T) {
	at := watchers.TTYEndpoints{Work: "cpu", Sidecar: serve(t, answer(`{"total": 0, "lookedForWork": true, "sessions": [], "work": [
		{"kind": "cpu", "command": "hook", "inExec": true}, {"kind": "cpu", "command": "train"}]}`))}
	seen := probeWith(t, runningPod(), watchers.TTYConfig{
		Locate: located(at, nil),
		Ignore: func(_ *corev1.Pod, s watchers.Session) bool { return s.Kind == watchers.SessionExec },
	})
	assert.Equal(t, []watchers.Session{{Kind: watchers.SessionCPU, Command: "train"}}, seen.Value)
}

func TestOneRequestNamesAllOfANodesPods(t *testing.T) {
	var mu sync.Mutex
	var last trackerapi.NodeRequest
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, http.MethodGet, r.Method, "a released tracker answers nothing else")
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&last))
		_, _ = io.WriteString(w, `{"lookedForWork": true, "containers": [{"id": "ssh"}, {"id": "cpu", "work": [{"kind": "cpu"}]}]}`)
	}))
	t.Cleanup(server.Close)
	watcher, err := watchers.NewTTYWatcher(watchers.TTYConfig{
		Topic: bus.NewObjectTopic[*corev1.Pod]("pods"),
		List:  func(context.Context) ([]*corev1.Pod, error) { return nil, nil },
		Locate: func(_ context.Context, pod *corev1.Pod) (watchers.TTYEndpoints, error) {
			return watchers.TTYEndpoints{Node: netip.MustParseAddrPort(server.Listener.Addr().String()), Work: pod.Name}, nil
		},
		NodeTLS: server.Client().Transport.(*http.Transport).TLSClientConfig,
		Tuning:  watchers.Tuning{Timeout: time.Minute},
	})
	require.NoError(t, err)
	for name, want := range map[string]watchers.State{"ssh": watchers.Absent, "cpu": watchers.Present} {
		pod := runningPod()
		pod.Name, pod.UID = name, types.UID(name)
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", ContainerID: "containerd://" + name, Ready: true}}
		assert.Equal(t, want, watcher.Refresh(t.Context(), pod).State, name)
	}
	mu.Lock()
	defer mu.Unlock()
	assert.ElementsMatch(t, []trackerapi.PodRequest{{UID: "ssh", ContainerIDs: []string{"ssh"}, Work: "ssh"}, {UID: "cpu", ContainerIDs: []string{"cpu"}, Work: "cpu"}}, last.Pods)
}

func TestATrackerThatIgnoresWorkServesOnlyListsLikeTheDefault(t *testing.T) {
	pod := runningPod()
	pod.UID, pod.Status.ContainerStatuses = "uid", []corev1.ContainerStatus{{Name: "app", ContainerID: "containerd://a", Ready: true}}
	probe := func(body, work string, onNode bool) watchers.Observation[[]watchers.Session] {
		if !onNode {
			return probeOnce(t, pod, watchers.TTYEndpoints{Sidecar: serve(t, answer(body)), Work: work}, time.Minute)
		}
		server := httptest.NewTLSServer(answer(body))
		defer server.Close()
		at := watchers.TTYEndpoints{Node: netip.MustParseAddrPort(server.Listener.Addr().String()), Work: work}
		return probeWith(t, pod, watchers.TTYConfig{Locate: located(at, nil), NodeTLS: server.Client().Transport.(*http.Transport).TLSClientConfig})
	}
	for name, tracker := range map[string]struct{ empty, login string }{
		"login-protector": {`{"total": 0}`, `{"total": 1}`},
		"sidecar":         {`{"total": 0, "sessions": []}`, `{"total": 1, "sessions": [{"kind": "terminal"}]}`},
		"node":            {`{"containers": [{"id": "a"}]}`, `{"containers": [{"id": "a", "sessions": [{"kind": "terminal"}]}]}`},
	} {
		for work, tooOld := range map[string]bool{
			"": false, "none": false, "terminal,ssh": false, "terminal,exec,ssh,port-forward": false,
			"terminal,cpu": true, "terminal,port:80": true, "ssh": true,
		} {
			empty, login := probe(tracker.empty, work, name == "node"), probe(tracker.login, work, name == "node")
			assert.Equal(t, work != "none", login.State == watchers.Present, "%s: %s", name, work)
			if tooOld {
				assert.Equal(t, watchers.Unknown, empty.State, "%s: %s", name, work)
				assert.ErrorContains(t, empty.Err, "too old for holdfast.dev/work")
			} else {
				assert.Equal(t, watchers.Absent, empty.State, "%s: %s", name, work)
			}
		}
	}
}

func TestAPodAmongTheNodesProcessesHasNoExecs(t *testing.T) {
	pod := runningPod()
	pod.Spec.HostPID = true
	sidecar := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "ssh", r.URL.Query().Get("work"))
		_, _ = io.WriteString(w, `{"total": 0, "lookedForWork": true, "sessions": [], "work": [{"kind": "exec"}]}`)
	})
	assert.Equal(t, watchers.Absent, probeOnce(t, pod, watchers.TTYEndpoints{Sidecar: sidecar, Work: "exec,ssh"}, time.Minute).State)
}
