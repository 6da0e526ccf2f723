package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/session"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

func TestHold(t *testing.T) {
	volume := t.TempDir()
	out, err := exec.Command(build(t), "install", volume).CombinedOutput()
	require.NoError(t, err, "%s", out)
	binary := filepath.Join(volume, "holdfast-tracker")

	t.Run("is installed for any user, even over itself", func(t *testing.T) {
		require.NoError(t, exec.Command(binary, "install", volume).Run())
		info, err := os.Stat(binary)
		require.NoError(t, err)
		assert.EqualValues(t, 0o755, info.Mode())
	})

	t.Run("passes on streams and the exit status", func(t *testing.T) {
		for _, tc := range []struct {
			command []string
			status  int
			output  string
		}{
			{[]string{"sh", "-c", "cat; echo err >&2; exit 7"}, 7, "inerr\n"},
			{[]string{"sh", "-c", "kill -KILL $$"}, 137, ""},
			{[]string{"no-such-command"}, 127, "no-such-command"},
			{[]string{os.DevNull}, 126, "permission denied"},
		} {
			cmd := exec.Command(binary, append([]string{"hold", "--"}, tc.command...)...)
			cmd.Stdin = strings.NewReader("in")
			out, _ := cmd.CombinedOutput()
			assert.Equal(t, tc.status, cmd.ProcessState.ExitCode(), tc.command)
			assert.Contains(t, string(out), tc.output)
		}
	})

	t.Run("is a session under nohup until a signal ends the command", func(t *testing.T) {
		const script = `trap 'exit 9' TERM; printf held-by-test >/proc/self/comm; kill -HUP $$ $PPID; echo; read x`
		cmd := exec.Command("nohup", binary, "hold", "--", "sh", "-c", script)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		stdin, err := cmd.StdinPipe()
		require.NoError(t, err)
		defer func() { _ = stdin.Close() }()
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		_, err = bufio.NewReader(stdout).ReadString('\n')
		require.NoError(t, err)

		held := func() bool {
			snapshot, err := session.NewPod(proc.At(viewOfSession(t, cmd.Process.Pid))).Scan()
			require.NoError(t, err)
			return slices.ContainsFunc(snapshot.Status.Sessions, func(s trackerapi.Session) bool {
				return s.Kind == trackerapi.KindCommand && s.Command == "held-by-test"
			})
		}
		assert.True(t, held())
		// A shell runs no trap for a signal that lands just before it blocks in read.
		resend := time.NewTicker(100 * time.Millisecond)
		defer resend.Stop()
		for deadline := time.Now().Add(time.Minute); held(); <-resend.C {
			require.True(t, time.Now().Before(deadline), "the signal was not forwarded")
			_ = cmd.Process.Signal(syscall.SIGTERM)
		}
		require.Error(t, cmd.Wait())
		assert.Equal(t, 9, cmd.ProcessState.ExitCode())
	})
}

// viewOfSession is a proc folder with only the processes of one session.
func viewOfSession(t *testing.T, id int) string {
	t.Helper()
	dir, all := t.TempDir(), proc.At("/proc")
	entries, err := all.List()
	require.NoError(t, err)
	for _, e := range entries {
		if p, err := all.Process(e.PID); err == nil && p.Session == id {
			pid := strconv.Itoa(e.PID)
			require.NoError(t, os.Symlink("/proc/"+pid, filepath.Join(dir, pid)))
		}
	}
	return dir
}
