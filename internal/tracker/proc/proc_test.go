package proc

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestStatFields(t *testing.T) {
	const line = "7 (a) S (b) Z 3 4 5 34816 -1 0 0 0 0 0 10 20 300 400 20 0 2 0 1234 0 0\n"
	p, err := parseStat([]byte(line))
	require.NoError(t, err)
	assert.Equal(t, Process{
		ID: ID{Start: 12340 * time.Millisecond}, Name: "a) S (b", Parent: 3, Session: 5, Terminal: 0x8800,
		Threads: 2, CPU: 300 * time.Millisecond, ChildCPU: 7 * time.Second,
	}, p, "a zombie whose other thread runs is not dead")

	for length := range strings.Index(line, "1234") {
		_, err := parseStat([]byte(line[:length]))
		require.Error(t, err, "%q", line[:length])
	}
}

func TestTerminalNames(t *testing.T) {
	for device, want := range map[Device]string{
		0x8800: "pts/0", 0x10882c: "pts/300", 0x401: "tty1", 0x440: "ttyS0", 0x501: "console", 0xbc02: "188:2",
	} {
		assert.Equal(t, want, device.String())
	}
}

func TestCgroupsNameTheirContainer(t *testing.T) {
	const uid = "0f3c1c2e-7b1d-4a55-9e0a-5d6c7e8f9a0b"
	id := strings.Repeat("a1", 32)
	expand := strings.NewReplacer("<id>", id, "<other>", strings.Repeat("b2", 32), "<node>", strings.Repeat("c3", 32),
		"<uid>", uid, "<u_id>", strings.ReplaceAll(uid, "-", "_"), "<static>", strings.Repeat("d", 32)).Replace
	inPod, alone := Container{id, uid}, Container{ID: id}

	for name, tc := range map[string]struct {
		file string
		node Cgroup
		want Container
	}{
		"containerd, systemd":   {"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod<u_id>.slice/cri-containerd-<id>.scope", "/init.scope", inPod},
		"cgroupfs":              {"0::/kubepods/besteffort/pod<uid>/<id>", "", inPod},
		"mixed drivers":         {"0::/system.slice/containerd.service/kubepods-pod<u_id>.slice:cri-containerd:<id>", "", inPod},
		"no cgroups for pods":   {"0::/k8s.io/<id>", "", alone},
		"static pod":            {"0::/kubepods/pod<static>/<id>", "", Container{id, expand("<static>")}},
		"CRI-O":                 {"0::/kubepods.slice/kubepods-pod<u_id>.slice/crio-<id>.scope/container", "", inPod},
		"CRI-O, cgroupfs":       {"0::/kubepods/pod<uid>/crio-<id>", "", inPod},
		"conmon":                {"0::/kubepods.slice/kubepods-pod<u_id>.slice/crio-conmon-<id>.scope", "", Container{}},
		"Docker":                {"0::/kubepods.slice/kubepods-pod<u_id>.slice/docker-<id>.scope", "", inPod},
		"v1":                    {"5:cpu,cpuacct:/x\n4:pids:/kubepods/pod<uid>/<id>\n0::/system.slice/containerd.service", "", inPod},
		"cgroup namespace":      {"0::/../../pod<uid>/<id>", "/../../../../init.scope", inPod},
		"systemd inside":        {"0::/kubepods/pod<uid>/<id>/user.slice/session-1.scope", "", inPod},
		"kind":                  {"4:memory:/docker/<node>/kubelet/kubepods/pod<uid>/<id>", "/docker/<node>/init.scope", inPod},
		"kind's own process":    {"4:memory:/docker/<node>/system.slice/kubelet.service", "/docker/<node>/init.scope", Container{}},
		"host":                  {"0::/user.slice/user-1000.slice/session-3.scope", "", Container{}},
		"child named as a peer": {"0::/kubepods/pod<uid>/<id>/kubepods/pod<static>/<other>", "", inPod},
		"child named as a pod":  {"0::/k8s.io/<id>/pod<uid>/<other>", "", alone},
		"child named as node":   {"0::/docker/<node>/k8s.io/<id>/<node>/pod<uid>/<other>", "/docker/<node>", alone},
		"unmanaged hierarchy":   {"9:name=x:/<other>\n4:pids:/k8s.io/<id>\n0::/<other>", "", alone},
	} {
		cgroup, err := parseCgroup([]byte(expand(tc.file) + "\n"))
		require.NoError(t, err)
		assert.Equal(t, tc.want, cgroup.Container(Cgroup(expand(string(tc.node)))), name)
	}
}

func TestOnlyTheMountedTerminalIsTheConsole(t *testing.T) {
	const pts = "10 9 0:50 / /dev/pts rw - devpts devpts rw\n"
	for mounts, want := range map[string]bool{
		pts + "11 9 0:50 /0 /dev/console rw shared:1 - devpts devpts rw\n": true,
		pts + "11 9 0:50 /1 /dev/console rw - devpts devpts rw\n":          false,
		pts + "11 9 0:22 /0 /dev/console rw - devpts devpts rw\n":          false,
		pts + "11 9 0:50 /0 /dev/console rw - tmpfs devpts rw\n":           false,
		pts: false,
	} {
		got, err := isConsole(strings.NewReader(mounts), 0x8800)
		require.NoError(t, err)
		assert.Equal(t, want, got, mounts)
	}
}

func openPTY(t *testing.T) *os.File {
	t.Helper()
	master, tty, err := pty.Open()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = master.Close(), tty.Close() })
	return tty
}

// attached starts a process that tty controls, with stream as all its standard streams.
func attached(t *testing.T, tty, stream *os.File) Process {
	t.Helper()
	cmd := exec.Command("sleep", "600")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = stream, stream, stream, []*os.File{tty}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 3}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	p, err := At("/proc").Process(cmd.Process.Pid)
	require.NoError(t, err)
	return p
}

func TestAConsoleIsRefusedForWhatItIs(t *testing.T) {
	const tty1, ttyS0 = 0x401, 0x440
	for _, device := range []Device{tty1, ttyS0} {
		_, err := At("/proc").Terminal(Process{ID: ID{PID: os.Getpid()}, Terminal: device})
		assert.ErrorIs(t, err, errNotPseudo, device.String())
	}
}

func TestOnlyAProcesssOwnWritableTerminalIsReached(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, unix.Mkfifo(fifo, 0o600))
	for name, stream := range map[string]func(tty *os.File) (*os.File, error){
		"file":             func(*os.File) (*os.File, error) { return os.Create(fifo + ".txt") },
		"FIFO":             func(*os.File) (*os.File, error) { return os.OpenFile(fifo, os.O_RDWR, 0) },
		"device":           func(*os.File) (*os.File, error) { return os.OpenFile(os.DevNull, os.O_RDWR, 0) },
		"another terminal": func(*os.File) (*os.File, error) { return openPTY(t), nil },
		"read only":        func(tty *os.File) (*os.File, error) { return os.OpenFile(tty.Name(), unix.O_NOCTTY, 0) },
	} {
		tty := openPTY(t)
		file, err := stream(tty)
		require.NoError(t, err)
		_, err = At("/proc").Terminal(attached(t, tty, file))
		require.ErrorIs(t, err, errNotOpen, name)
		require.NoError(t, file.Close())
	}

	tty := openPTY(t)
	p := attached(t, tty, tty)
	terminal, err := At("/proc").Terminal(p)
	require.NoError(t, err)
	terminal.Close()
	p.Start--
	_, err = At("/proc").Terminal(p)
	assert.True(t, Exited(err), "the PID is now another process's: %v", err)
}

func TestWritingNeverBlocks(t *testing.T) {
	tty := openPTY(t)
	terminal, err := At("/proc").Terminal(attached(t, tty, tty))
	require.NoError(t, err)
	defer terminal.Close()

	require.NoError(t, unix.IoctlSetInt(int(tty.Fd()), unix.TCXONC, unix.TCOOFF))
	_, err = terminal.Write([]byte("stopped"))
	require.ErrorIs(t, err, ErrFull)

	require.NoError(t, unix.IoctlSetInt(int(tty.Fd()), unix.TCXONC, unix.TCOON))
	n, err := terminal.Write(make([]byte, 1<<20))
	require.ErrorIs(t, err, ErrFull)
	assert.Positive(t, n)
}

func TestAReaderKeepsOnlyTheFilesOfLivingProcesses(t *testing.T) {
	cmd := exec.Command("sleep", "600")
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	dir := t.TempDir()
	link := filepath.Join(dir, "7")
	require.NoError(t, os.Symlink("/proc/"+strconv.Itoa(cmd.Process.Pid), link))
	r := At(dir).NewReader()
	read := func(pids ...int) []Process {
		processes, err := r.Living(pids)
		require.NoError(t, err)
		return processes
	}
	assert.Equal(t, os.Getpid(), read(7, 8)[0].Parent)
	assert.EqualValues(t, 1, kept.Load())

	_, _ = cmd.Process.Kill(), cmd.Wait()
	require.NoError(t, os.Remove(link))
	require.NoError(t, os.Symlink("/proc/self", link))
	assert.Equal(t, os.Getppid(), read(7)[0].Parent, "the PID was used again")
	assert.Empty(t, read())
	assert.Zero(t, kept.Load())
}
