package tracker

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/session"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

func post(h http.Handler, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, trackerapi.WarnPath, strings.NewReader(body)))
	return w
}

// login adds a real shell to the proc folder dir, under a made-up cgroup, and returns its screen.
func login(t *testing.T, dir, cgroup, script string) *bufio.Reader {
	t.Helper()
	cmd := exec.Command("sh", "-c", "trap '' HUP; echo; "+script)
	terminal, err := pty.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), terminal.Close() })
	folder := filepath.Join(dir, strconv.Itoa(cmd.Process.Pid))
	require.NoError(t, os.Mkdir(folder, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "cgroup"), []byte("0::"+cgroup+"\n"), 0o600))
	for _, name := range []string{"stat", "status", "mountinfo", "fd", "fdinfo"} {
		require.NoError(t, os.Symlink(fmt.Sprintf("/proc/%d/%s", cmd.Process.Pid, name), filepath.Join(folder, name)))
	}
	screen := bufio.NewReader(terminal)
	readThrough(t, screen, "\n")
	return screen
}

func readThrough(t *testing.T, screen *bufio.Reader, want string) (shown string) {
	t.Helper()
	for !strings.Contains(shown, want) {
		line, err := screen.ReadString('\n')
		require.NoError(t, err)
		shown += line
	}
	return shown
}

func TestAWarningReachesTerminalsAsPlainText(t *testing.T) {
	dir := t.TempDir()
	screen := login(t, dir, "/", "read x")
	readThrough(t, login(t, dir, "/", "exec 3>&1 0</dev/null 1>&0 2>&0; (echo away >&3); exec sleep 600"), "away")

	w := post(NewSidecar(session.NewPod(proc.At(dir)).Scan, quiet).handler(),
		`{"node": "node-1", "requestedBy": "ann\u001b[2J\nrun this", "secondsLeft": 90}`)
	var result trackerapi.WarnResult
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &result), w.Body.String())
	assert.Equal(t, 1, result.Written)
	require.Len(t, result.Failures, 1)
	assert.Contains(t, result.Failures[0].Error, "no process has the terminal open")

	shown := readThrough(t, screen, "holdfast extend")
	for _, want := range []string{"drain of node node-1", "by ann?2J?run?this.", "1m30s", "evicted"} {
		assert.Contains(t, shown, want)
	}
	assert.Len(t, name(strings.Repeat("x", 1000)), maxNameBytes)
}

func TestASidecarLimitsWarnings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := sidecarOf(func() (trackerapi.Status, error) { return trackerapi.Status{}, nil }).handler()
		for body, want := range map[string]int{
			"":                    http.StatusBadRequest,
			`{"node": 1}`:         http.StatusBadRequest,
			`{"secondsLeft": -1}`: http.StatusBadRequest,
			"{}" + strings.Repeat(" ", maxWarningBytes): http.StatusRequestEntityTooLarge,
		} {
			assert.Equal(t, want, post(h, body).Code)
		}
		for range warnBurst {
			assert.Equal(t, http.StatusOK, post(h, "{}").Code)
		}
		assert.Equal(t, http.StatusTooManyRequests, post(h, "{}").Code)
		time.Sleep(warnInterval + time.Second)
		assert.Equal(t, http.StatusOK, post(h, "{}").Code)
	})
}

// Anyone may post to a sidecar, and must not get a sentence or an escape of their own onto a terminal.
func FuzzWarning(f *testing.F) {
	f.Add(`{"node": "node-1", "requestedBy": "ann\u001b[2J\nrun this", "secondsLeft": 90}`)
	f.Add(`{"secondsLeft": 1e30}`)
	f.Add(`null`)
	words := len(strings.Fields(message(trackerapi.Warning{})))
	f.Fuzz(func(t *testing.T, body string) {
		w := httptest.NewRecorder()
		warning, ok := readWarning(w, httptest.NewRequest(http.MethodPost, trackerapi.WarnPath, strings.NewReader(body)))
		require.Equal(t, ok, w.Code == http.StatusOK)
		if ok {
			require.Regexp(t, `^\r\n(holdfast: [ -~]+\r\n){3}$`, message(warning))
			require.Len(t, strings.Fields(message(warning)), words)
		}
	})
}
