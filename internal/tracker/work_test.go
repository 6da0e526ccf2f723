package tracker

import (
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/session"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

const asksForTime = "printf holdfast:+2h >/proc/self/comm; echo named; read x"

func TestASidecarListsWorkApartAndOnlyOnRequest(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Symlink("/proc/self", filepath.Join(dir, "self")))
	readThrough(t, login(t, dir, "/", asksForTime), "named")
	h := NewSidecar(session.NewPod(proc.At(dir)), quiet).handler()

	assert.NotContains(t, get(h, "/status").Body.String(), `"work"`)
	assert.Contains(t, get(h, "/status?work=exec,a-later-kind").Body.String(), `"work":[{"kind":"extension"`)
	assert.Contains(t, get(h, "/status?work=cpu").Body.String(), `"lookedForWork":true`)
	refused := get(h, "/status?work=port:x")
	assert.Equal(t, http.StatusBadRequest, refused.Code)
	assert.Contains(t, refused.Body.String(), `"port:x"`)
}

func TestANodeTakesThePodsFromTheRequest(t *testing.T) {
	dir, id := t.TempDir(), strings.Repeat("a", 64)
	readThrough(t, login(t, dir, "/k8s.io/"+id, asksForTime), "named")
	n := startNode(t, dir)
	client, address := trackerclient.New(n.operator(n.ca)), netip.MustParseAddrPort(strings.TrimPrefix(n.url, "https://"))

	var found trackerapi.Container
	// On a busy machine, a scan may give up on the pod.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		status, err := client.NodeStatus(t.Context(), address, trackerapi.PodRequest{UID: "u", ContainerIDs: []string{id}, Work: "exec"})
		require.NoError(c, err)
		require.Len(c, status.Containers, 1)
		require.True(c, status.LookedForWork)
		found = status.Containers[0]
		require.Empty(c, found.Error)
	}, time.Minute, time.Millisecond)
	require.Len(t, found.Work, 1)
	assert.Equal(t, "2h", found.Work[0].Command)

	_, err := client.NodeStatus(t.Context(), address, trackerapi.PodRequest{Work: "exec"})
	assert.ErrorContains(t, err, "HTTP 400: bad request: a pod has no uid")
}
