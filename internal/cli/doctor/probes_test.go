package doctor

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/apps"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
	"github.com/holdfast-operator/holdfast/watchers"
)

// The causes come from the real client, so that rewording one of them fails here.
func TestAWrongReplyIsNotBlamedOnTheNetwork(t *testing.T) {
	e, client := exam{facts: healthy()}, trackerclient.New(nil)
	for _, c := range []struct {
		code                int
		body, tracker, busy string
	}{
		{http.StatusOK, "<html>", "not as a tracker", "holdfast.dev/busy-probe"},
		{http.StatusOK, "{}", "not as a tracker", "holdfast.dev/busy-probe"},
		{http.StatusNotFound, "", "not as a tracker", "holdfast.dev/busy-probe"},
		{http.StatusOK, strings.Repeat(" ", 2<<20), "too large", "too large"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.code)
			_, _ = io.WriteString(w, c.body)
		}))
		t.Cleanup(server.Close)
		_, err := client.Status(t.Context(), netip.MustParseAddrPort(server.Listener.Addr().String()), "")
		require.Error(t, err)
		assert.Contains(t, e.probeFix(err.Error(), "", "logs"), c.tracker, err)
		_, _, err = client.Busy(t.Context(), server.URL)
		require.Error(t, err)
		assert.Contains(t, e.probeFix(err.Error(), "", "logs"), c.busy, err)
	}
	for cause, want := range map[string]string{
		"the tracker is blind: no terminal shows in /proc": "cannot see the pod's terminals",
		"the pod has no tracker":                           "nodeTracker.enabled=true",
		"dial tcp: connect: connection refused":            "listens on that port",
		"timed out: context deadline exceeded":             "NetworkPolicy",
	} {
		assert.Contains(t, e.probeFix(cause, "", "logs"), want)
	}
}

func TestAnApplicationsReplyGetsAdviceForItsProbe(t *testing.T) {
	for _, c := range []struct {
		code              int
		probe, when, want string
	}{
		{http.StatusForbidden, "jupyter:", "", "jupyter?token="},
		{http.StatusNotFound, "jupyter:", "", "base_url"},
		{http.StatusOK, "code-server:", "", "not as code-server does"},
		{http.StatusOK, "", "body.jobs > 0", "does not fit its reply"},
		{http.StatusOK, "", "body.jobs >", "correct the expression"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.code)
			_, _ = io.WriteString(w, "{}")
		}))
		t.Cleanup(server.Close)
		f := healthy()
		pod := &f.pods.Items[0]
		host, port, _ := strings.Cut(server.Listener.Addr().String(), ":")
		pod.Status.PodIP = host
		if pod.Annotations[hold.AnnotationBusyProbe] = c.probe + port + "/"; c.when != "" {
			pod.Annotations[hold.AnnotationBusyWhen] = c.when
		}
		probe := f.viewer(settings.Default()).Options(pod).BusyProbe
		var at watchers.TTYEndpoints
		err := apps.Locate(&at, trackerclient.New(nil), pod, probe)
		if err == nil {
			_, err = at.Busy.Busy(t.Context())
		}
		require.Error(t, err)
		assert.Contains(t, (&exam{facts: f}).probeFix(err.Error(), probe.Preset, "logs"), c.want, err)
	}
}
