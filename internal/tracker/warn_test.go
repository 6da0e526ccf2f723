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

	w := post(NewSidecar(session.NewPod(proc.At(dir)), quiet).handler(),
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

func TestEachKindOfWarningNamesThePodAndTheTime(t *testing.T) {
	for kind, want := range map[trackerapi.WarningKind]string{
		trackerapi.WarnDrain:     "a drain of node n1 wants pod team/dev, requested by ann.\r\nholdfast: time left: 1m30s, until 13:00:00 UTC on 1 Jan.",
		"from a later operator":  "run `holdfast extend dev -n team --by 30m`",
		trackerapi.WarnReturned:  "stays even if the node is uncordoned",
		trackerapi.WarnMaxHold:   "pod team/dev has been held for as long as max-hold allows.\r\nholdfast: time left: 1m30s, until 13:00:00 UTC",
		trackerapi.WarnExpired:   "the hold on pod team/dev ended at 13:00:00 UTC",
		trackerapi.WarnCancelled: "the deadline for pod team/dev is cancelled",
		trackerapi.WarnEvicting:  "pod team/dev is being evicted by ann at 13:00:00 UTC",
	} {
		deadline := time.Date(2030, 1, 1, 15, 0, 0, 0, time.FixedZone("", 2*60*60))
		assert.Contains(t, message(trackerapi.Warning{Kind: kind, Pod: "team/dev", Node: "n1", RequestedBy: "ann", SecondsLeft: 90, Deadline: deadline}), want)
	}
}

func TestAWarningNamesTheCauseOfADeletion(t *testing.T) {
	for _, c := range []struct {
		cause           trackerapi.Cause
		by, wants, last string
	}{
		{trackerapi.CauseRollout, "deployment/web", "a rollout of deployment/web", "a rollout of deployment/web"},
		{trackerapi.CauseScaleDown, "deployment/web", "a scale-down of deployment/web", "a scale-down of deployment/web"},
		{trackerapi.CauseParentDeleted, "namespace/team", "the deletion of namespace/team", "the deletion of namespace/team"},
		{trackerapi.CauseDelete, "ann", "a delete by ann", "ann"},
		{"from a later operator", "ann", "a delete by ann", "ann"},
	} {
		warning := trackerapi.Warning{Cause: c.cause, Pod: "team/dev", RequestedBy: c.by, SecondsLeft: 90}
		assert.Contains(t, message(warning), c.wants+" wants pod team/dev.\r\nholdfast: time left: 1m30s. The pod will then be deleted,")
		warning.Kind = trackerapi.WarnEvicting
		assert.Contains(t, message(warning), "pod team/dev is being deleted by "+c.last+", and this terminal will close.")
	}
	pending := message(trackerapi.Warning{Kind: trackerapi.WarnUpdatePending, Pod: "team/db-0", RequestedBy: "statefulset/db"})
	assert.Contains(t, pending, "the rollout of statefulset/db is waiting for pod team/db-0.\r\nholdfast: there is no deadline.")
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
		assert.Equal(t, http.StatusOK, post(h, `{"kind": "evicting"}`).Code, "a last message has its own allowance")
		time.Sleep(warnInterval + time.Second)
		assert.Equal(t, http.StatusOK, post(h, "{}").Code)
	})
}

// Anyone may post to a sidecar, and must not get a sentence or an escape of their own onto a terminal.
func FuzzWarning(f *testing.F) {
	f.Add(`{"node": "node-1", "requestedBy": "ann\u001b[2J\nrun this", "secondsLeft": 90}`)
	f.Add(`{"secondsLeft": 1e30}`)
	f.Add(`null`)
	f.Add(`{"kind": "evicting", "pod": "team/dev; rm -rf ~\r\n$(id)", "deadline": "2030-01-01T13:00:00+02:00"}`)
	f.Fuzz(func(t *testing.T, body string) {
		w := httptest.NewRecorder()
		warning, ok := readWarning(w, httptest.NewRequest(http.MethodPost, trackerapi.WarnPath, strings.NewReader(body)))
		require.Equal(t, ok, w.Code == http.StatusOK)
		if ok {
			require.Regexp(t, `^\r\n(holdfast: [ -~]+\r\n){1,5}$`, message(warning))
			plain := trackerapi.Warning{Kind: warning.Kind, Cause: warning.Cause, Deadline: warning.Deadline}
			if strings.Contains(word(warning.Pod, maxPodBytes), "/") {
				plain.Pod = "team/dev"
			}
			require.LessOrEqual(t, len(strings.Fields(message(warning))), len(strings.Fields(message(plain))))
		}
	})
}
