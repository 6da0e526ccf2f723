package apps_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/apps"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
	"github.com/holdfast-operator/holdfast/watchers"
)

var lastUse = time.Date(2026, 12, 27, 10, 0, 0, 123456000, time.UTC)

// ask probes a server on loopback. PORT in the probe stands for its port.
func ask(t *testing.T, probe, when string, serve http.HandlerFunc) (*watchers.Session, error) {
	t.Helper()
	server := httptest.NewServer(serve)
	defer server.Close()
	pod := fakepods.Pod("dev")
	ip, port, _ := strings.Cut(server.Listener.Addr().String(), ":")
	pod.Status.PodIP, pod.Annotations = ip, map[string]string{hold.AnnotationBusyProbe: strings.Replace(probe, "PORT", port, 1)}
	if when != "" {
		pod.Annotations[hold.AnnotationBusyWhen] = when
	}
	var at watchers.TTYEndpoints
	require.NoError(t, apps.Locate(&at, trackerclient.New(nil), pod, hold.OptionsFor(pod, hold.Membership{}, settings.Default()).BusyProbe))
	return at.Busy.Busy(t.Context())
}

// replies answers each path with its text, and any other with 404.
func replies(byPath map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if text, found := byPath[r.URL.Path]; found {
			_, _ = io.WriteString(w, text)
		} else {
			http.NotFound(w, r)
		}
	}
}

func TestJupyter(t *testing.T) {
	const (
		unused = `{"connections": 0, "kernels": 0, "last_activity": "2026-12-27T09:00:00.000001Z", "started": "2026-12-27T09:00:00.000001Z"}`
		used   = `{"connections": 1, "kernels": 1, "last_activity": "2026-12-27T10:00:00.123456Z", "started": "2026-12-27T09:00:00.000001Z"}`
		kernel = `[{"id": "k1", "name": "python3", "last_activity": "2026-12-27T10:00:00.123456Z", "execution_state": "idle", "connections": 1}]`
	)
	recent := &watchers.Session{Kind: watchers.SessionBusy, Reason: "Jupyter was used recently", LastActive: lastUse}
	for name, c := range map[string]struct {
		kernels, terminals, status string
		want                       *watchers.Session
	}{
		"never used":     {"[]", "[]", unused, nil},
		"a running cell": {strings.Replace(kernel, "idle", "busy", 1), "[]", used, &watchers.Session{Kind: watchers.SessionBusy, Reason: "a Jupyter kernel is running"}},
		"an idle kernel": {kernel, "[]", unused, recent},
		"a terminal":     {"[]", `[{"name": "1", "last_activity": "2026-12-27T10:00:00.123456Z"}]`, unused, recent},
		"editing files":  {"[]", "", used, recent},
	} {
		paths := map[string]string{"/user/ann/api/kernels": c.kernels, "/user/ann/api/status": c.status}
		if c.terminals != "" {
			paths["/user/ann/api/terminals"] = c.terminals
		}
		got, err := ask(t, "jupyter:PORT/user/ann/?token=s3cret", "", func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "no_track_activity=1", r.URL.RawQuery)
			assert.Equal(t, "token s3cret", r.Header.Get("Authorization"))
			replies(paths)(w, r)
		})
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}

func TestJupyterErrorsSayWhatToDo(t *testing.T) {
	_, err := ask(t, "jupyter:PORT?token=s3cret", "", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	require.ErrorContains(t, err, "answered HTTP 403; if Jupyter needs a token")
	assert.NotContains(t, err.Error(), "s3cret")
	_, err = ask(t, "jupyter:PORT", "", http.NotFound)
	assert.ErrorContains(t, err, "base_url")
	_, err = ask(t, "jupyter:PORT", "", replies(map[string]string{"/api/kernels": "<html>"}))
	assert.ErrorContains(t, err, "did not answer the JSON we expect")
}

func TestCodeServer(t *testing.T) {
	health := func(text string) (*watchers.Session, error) {
		return ask(t, "code-server:PORT/ide", "", replies(map[string]string{"/ide/healthz": text}))
	}
	for text, want := range map[string]*watchers.Session{
		`{"status": "alive", "lastHeartbeat": 1798365600000}`:   {Kind: watchers.SessionBusy, Reason: "code-server is in use"},
		`{"status": "expired", "lastHeartbeat": 1798365600000}`: {Kind: watchers.SessionBusy, Reason: "code-server was used recently", LastActive: time.UnixMilli(1798365600000)},
		`{"status": "expired", "lastHeartbeat": 0}`:             nil,
	} {
		got, err := health(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := health(`{"status": "ok"}`)
	assert.ErrorContains(t, err, "neither alive nor expired", "another program on the port must not read as idle")
}

func TestBusyWhenSeesAnyStatus(t *testing.T) {
	got, err := ask(t, "PORT/x", "status == 404", http.NotFound)
	require.NoError(t, err)
	assert.NotNil(t, got)
	_, err = ask(t, "PORT/x?key=s3cret", "body.jobs > 0", http.NotFound)
	require.ErrorContains(t, err, "/x answered HTTP 404, and holdfast.dev/busy-when fails on that")
	assert.NotContains(t, err.Error(), "s3cret")
	_, err = ask(t, "PORT/x", "true", replies(map[string]string{"/x": strings.Repeat(" ", 65<<10)}))
	assert.ErrorContains(t, err, "more than 65536 bytes")
}
