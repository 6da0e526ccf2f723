package session

import (
	"bufio"
	"fmt"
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

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// login runs a script on a new pseudo-terminal, and returns once it has printed a line.
func login(t *testing.T, script string, args ...string) (cmd *exec.Cmd, line string) {
	t.Helper()
	cmd = exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
	terminal, err := pty.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
		}
		_ = terminal.Close()
	})
	line, err = bufio.NewReader(terminal).ReadString('\n')
	require.NoError(t, err)
	return cmd, strings.TrimSpace(line)
}

// view is a proc folder with only the given processes.
func view(t *testing.T, pids ...int) string {
	t.Helper()
	dir := t.TempDir()
	for _, pid := range pids {
		require.NoError(t, os.Symlink(fmt.Sprint("/proc/", pid), filepath.Join(dir, strconv.Itoa(pid))))
	}
	return dir
}

func scan(t *testing.T, dir string) trackerapi.Status {
	t.Helper()
	snapshot, err := NewPod(proc.At(dir)).Scan()
	require.NoError(t, err)
	return snapshot.Status
}

func awaitStat(t *testing.T, pid int, ok func(procfs.ProcStat) bool) {
	t.Helper()
	p, err := procfs.NewProc(pid)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		stat, err := p.Stat()
		return err == nil && ok(stat)
	}, time.Minute, 5*time.Millisecond)
}

func TestALoginIsReportedUntilItEnds(t *testing.T) {
	shell, device := login(t, "tty; read x", "--password=hunter2")
	s := view(t, shell.Process.Pid)
	name, err := exec.Command("sh", "-c", "id -un 2>/dev/null; true").Output()
	require.NoError(t, err)

	status := scan(t, s)
	require.Len(t, status.Sessions, 1)
	assert.WithinDuration(t, time.Now(), status.Sessions[0].StartedAt, time.Minute)
	assert.Equal(t, trackerapi.Status{Total: 1, Processes: []trackerapi.Process{{
		PID:      strconv.Itoa(shell.Process.Pid),
		Command:  "sh",
		User:     strings.TrimSpace(string(name)),
		Terminal: strings.TrimPrefix(device, "/dev/"),
	}}, Sessions: []trackerapi.Session{{
		Kind:      trackerapi.KindTerminal,
		Command:   "sh",
		User:      strings.TrimSpace(string(name)),
		Terminal:  strings.TrimPrefix(device, "/dev/"),
		StartedAt: status.Sessions[0].StartedAt,
	}}}, scan(t, s))

	require.NoError(t, shell.Process.Kill())
	require.Error(t, shell.Wait())
	assert.Equal(t, trackerapi.Status{Processes: []trackerapi.Process{}, Sessions: []trackerapi.Session{}}, scan(t, s), "the link now dangles")
}

func TestAnyProcessNameIsReadRight(t *testing.T) {
	const script = `printf %s "$1" > /proc/self/comm; echo ready; read x`
	for _, name := range []string{"tmux: server", "(sd-pam)", "a) S 1 1 1 9 1", ") Z 0 0 0 0", "a\nUid:\tx", "caf\xe9", "\x1b[2J", " "} {
		t.Run(strconv.Quote(name), func(t *testing.T) {
			attached, _ := login(t, script, name)

			detached := exec.Command("sh", "-c", script, "sh", name)
			detached.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			stdin, err := detached.StdinPipe()
			require.NoError(t, err)
			require.NoError(t, detached.Start())
			t.Cleanup(func() { _ = stdin.Close(); _ = detached.Wait() })
			awaitStat(t, detached.Process.Pid, func(s procfs.ProcStat) bool { return s.Comm == name })

			status := scan(t, view(t, attached.Process.Pid, detached.Process.Pid))
			require.Equal(t, 1, status.Total)
			assert.Equal(t, strconv.Itoa(attached.Process.Pid), status.Processes[0].PID)
			assert.Equal(t, strings.ReplaceAll(name, "\xe9", "\uFFFD"), status.Processes[0].Command)
		})
	}
}

func TestAZombieDoesNotCount(t *testing.T) {
	parent, line := login(t, "sleep 600 & echo $!; exec sleep 600")
	child, err := strconv.Atoi(line)
	require.NoError(t, err)
	awaitStat(t, parent.Process.Pid, func(s procfs.ProcStat) bool { return s.Comm == "sleep" })
	s := view(t, child)
	require.Equal(t, 1, scan(t, s).Total)

	require.NoError(t, syscall.Kill(child, syscall.SIGKILL))
	awaitStat(t, child, func(s procfs.ProcStat) bool { return s.State == "Z" && s.TTY != 0 })
	assert.Zero(t, scan(t, s).Total)
}

func TestProcessesMayExitDuringAScan(t *testing.T) {
	churn, _ := login(t, "echo ready; while :; do (:); done")
	for range 200 {
		status := scan(t, "/proc")
		require.Positive(t, status.Total)
	}
	assert.Equal(t, 1, scan(t, view(t, churn.Process.Pid)).Total)
}

func TestSelfIsWhoTheMountSays(t *testing.T) {
	shell, _ := login(t, "echo ready; read x")
	s := view(t, shell.Process.Pid)
	require.NoError(t, os.Symlink(strconv.Itoa(shell.Process.Pid), filepath.Join(s, "self")))
	assert.Zero(t, scan(t, s).Total)
}

func TestTheListIsCappedAndTheTotalIsNot(t *testing.T) {
	shell, _ := login(t, "echo ready; read x")
	s := view(t)
	const first = 1 << 23 // above any real PID, ours included
	for i := range trackerapi.MaxProcesses + 10 {
		require.NoError(t, os.Symlink(fmt.Sprint("/proc/", shell.Process.Pid), filepath.Join(s, strconv.Itoa(first+i))))
	}
	status := scan(t, s)
	assert.Equal(t, trackerapi.MaxProcesses+10, status.Total)
	require.Len(t, status.Processes, trackerapi.MaxProcesses)
	assert.Equal(t, strconv.Itoa(first), status.Processes[0].PID)
}

func TestAScanThatCannotBeDoneFails(t *testing.T) {
	t.Run("no proc", func(t *testing.T) {
		_, err := NewPod(proc.At(filepath.Join(t.TempDir(), "gone"))).Scan()
		require.ErrorIs(t, err, os.ErrNotExist)
	})
	t.Run("one unreadable process", func(t *testing.T) {
		s := view(t)
		require.NoError(t, os.MkdirAll(filepath.Join(s, "8388608", "stat"), 0o700))
		_, err := NewPod(proc.At(s)).Scan()
		require.ErrorContains(t, err, "reading process 8388608")
	})
	t.Run("out of descriptors", func(t *testing.T) {
		var limit syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
		_, err := NewPod(proc.At("/proc")).Scan()
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
		require.ErrorIs(t, err, syscall.EMFILE)
	})
}

func TestAUserWithNoNameIsANumber(t *testing.T) {
	assert.Equal(t, "1999999123", userNames{}.lookup(1999999123))
}
