package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
)

func onTerminal(tb testing.TB, cmd *exec.Cmd) *os.File {
	tb.Helper()
	terminal, err := pty.Start(cmd)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = terminal.Close()
	})
	return terminal
}

// build makes the binary as it is shipped.
func build(tb testing.TB) string {
	tb.Helper()
	binary, err := binaries.Build(tb.Context(), "holdfast-tracker")
	require.NoError(tb, err)
	return binary
}

// startTracker runs the binary on a terminal of its own.
func startTracker(tb testing.TB, args ...string) (cmd *exec.Cmd, url string) {
	tb.Helper()
	cmd = exec.Command(build(tb), append(args, "--listen", "127.0.0.1:0")...)
	cmd.Env = []string{}
	line, err := bufio.NewReader(onTerminal(tb, cmd)).ReadBytes('\n')
	require.NoError(tb, err)
	var started struct{ Address string }
	require.NoError(tb, json.Unmarshal(line, &started))
	require.NotEmpty(tb, started.Address, "%s", line)
	return cmd, "http://" + started.Address
}

func fetch(tb testing.TB, url string) []byte {
	tb.Helper()
	reply, err := http.Get(url)
	require.NoError(tb, err)
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(reply.Body)
	require.NoError(tb, err)
	require.Equal(tb, http.StatusOK, reply.StatusCode, "%s", body)
	return body
}

func TestReportsALoginButNotItselfAndStopsOnSIGTERM(t *testing.T) {
	proc := t.TempDir()
	show := func(cmd *exec.Cmd) string {
		pid := strconv.Itoa(cmd.Process.Pid)
		require.NoError(t, os.Symlink("/proc/"+pid, filepath.Join(proc, pid)))
		return pid
	}
	tracker, url := startTracker(t, "--proc", proc)
	show(tracker)
	assert.Equal(t, "ok\n", string(fetch(t, url+"/readyz")))
	assert.JSONEq(t, `{"total": 0, "processes": [], "sessions": []}`, string(fetch(t, url+"/status")))

	shell := exec.Command("sh", "-c", "read x", "hunter2")
	onTerminal(t, shell)
	pid := show(shell)
	body := fetch(t, url+"/status")
	var status trackerapi.Status
	require.NoError(t, json.Unmarshal(body, &status))
	require.Len(t, status.Processes, 1)
	assert.Equal(t, pid, status.Processes[0].PID)
	assert.NotContains(t, string(body), "hunter2")

	require.NoError(t, tracker.Process.Signal(syscall.SIGTERM))
	require.NoError(t, tracker.Wait())
}

func TestASidecarWithoutASharedNamespaceSaysSo(t *testing.T) {
	proc := t.TempDir()
	require.NoError(t, os.Symlink("1", filepath.Join(proc, "self")))
	log := bufio.NewReader(onTerminal(t, exec.Command(build(t), "--proc", proc, "--listen", "127.0.0.1:0")))
	var logged struct{ Address, Msg, Reason string }
	for range 2 { // A self-test that could not run would log a line between these.
		line, err := log.ReadBytes('\n')
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(line, &logged))
	}
	assert.Equal(t, "The tracker is blind", logged.Msg)
	assert.Contains(t, logged.Reason, "shareProcessNamespace")

	reply, err := http.Get("http://" + logged.Address + "/status")
	require.NoError(t, err)
	defer func() { _ = reply.Body.Close() }()
	var status trackerapi.Status
	require.NoError(t, json.NewDecoder(reply.Body).Decode(&status))
	assert.Equal(t, http.StatusInternalServerError, reply.StatusCode)
	assert.Equal(t, logged.Reason, status.Blind)
}

func TestExtendNamesItsProcess(t *testing.T) {
	for _, args := range [][]string{{"extend", "90m"}, {"extend", "--by", "90m"}} {
		cmd := exec.Command(build(t), args...)
		onTerminal(t, cmd)
		// The name stays until the process is waited for.
		require.Eventually(t, func() bool {
			name, _ := os.ReadFile("/proc/" + strconv.Itoa(cmd.Process.Pid) + "/comm")
			return string(name) == "holdfast:+1h30m\n"
		}, time.Minute, time.Millisecond)
	}
}

func TestBadUsageNamesTheCause(t *testing.T) {
	for _, tc := range []struct {
		args string
		code int
		want string
	}{
		{"--help", 0, "-listen"},
		{"--port 1", 2, "-port"},
		{"serve", 2, `unexpected argument "serve"`},
		{"--proc main.go", 1, "--proc must name a readable folder"},
		{"node", 2, "node needs --tls-dir"},
		{"node --tls-dir .", 1, "ca.crt"},
		{"hold --", 2, "hold needs a command"},
		{"extend", 2, "extend needs one duration"},
		{"extend --by 1h 2h", 2, "extend needs one duration"},
		{"extend 30", 2, "write 30s for seconds or 30m for minutes"},
		{"install", 2, "install needs one folder"},
		{"install main.go", 1, "not a directory"},
		{"--listen 8080", 1, "missing port"},
	} {
		var stderr strings.Builder
		assert.Equal(t, tc.code, run(t.Context(), strings.Fields(tc.args), &stderr), tc.args)
		assert.Contains(t, stderr.String(), tc.want)
	}
}

func TestImportsNothingOfKubernetes(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "internal/tracker\n")
	assert.NotContains(t, string(out), "k8s.io/")
}

// BenchmarkResidentMemory polls the real binary without pause for every kind of work, with 20 logins and a scrape after
// every 10 polls, and fails if its peak resident memory passes 12 MiB.
func BenchmarkResidentMemory(b *testing.B) {
	tracker, url := startTracker(b)
	for range 20 {
		onTerminal(b, exec.Command("sh", "-c", "read x"))
	}
	for i := 0; b.Loop(); i++ {
		fetch(b, url+"/status?work=terminal,exec,ssh,port-forward,cpu,port:8888")
		if i%10 == 0 {
			fetch(b, url+"/metrics")
		}
	}
	p, err := procfs.NewProc(tracker.Process.Pid)
	require.NoError(b, err)
	status, err := p.NewStatus()
	require.NoError(b, err)
	peak := float64(status.VmHWM) / (1 << 20)
	b.ReportMetric(peak, "peak-RSS-MiB")
	b.ReportMetric(float64(status.RssAnon)/(1<<20), "private-MiB")
	require.LessOrEqual(b, peak, 12.0, "peak RSS in MiB")
}
