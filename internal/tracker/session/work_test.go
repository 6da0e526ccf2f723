package session

import (
	"bufio"
	"fmt"
	"io"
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

	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/extendcommand"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// madeUp is a process whose PID is also its age.
type madeUp struct {
	pid, parent     int
	container, name string
	terminal        proc.Device
	// follower is set if it leads no session, and nested if it is in a pod's PID namespace, seen from the node.
	follower, nested bool
	caught           uint64
}

func (n fakeNode) add(processes ...madeUp) {
	for _, p := range processes {
		stat, session := n.put(p.pid, p.parent, p.container, p.name, p.terminal), p.pid
		if p.follower {
			session = p.parent
		}
		text := fmt.Sprintf("%d (%s) S %d 0 %d %d 0 0 0 0 0 0 0 0 0 0 0 0 1 0 %d %s%d 0\n", p.pid, p.name, p.parent, session, p.terminal, p.pid, strings.Repeat("0 ", 11), p.caught)
		require.NoError(n.t, os.WriteFile(stat, []byte(text), 0o600))
		if p.nested {
			status := fmt.Sprintf("Name:\tx\nPPid:\t%d\nUid:\t0\t0\nNSpid:\t%d\t1\n", p.parent, p.pid)
			require.NoError(n.t, os.WriteFile(filepath.Join(filepath.Dir(stat), "status"), []byte(status), 0o600))
		}
	}
}

// brief describes each session by its kind, its command and the first letter of its container's ID.
func brief(sessions []trackerapi.Session) (texts []string) {
	for _, s := range sessions {
		texts = append(texts, strings.TrimSpace(fmt.Sprintf("%s %s %.1s", s.Kind, s.Command, s.ContainerID)))
	}
	return texts
}

func workOf(t *testing.T, pod *Pod) []trackerapi.Session {
	t.Helper()
	snapshot, err := pod.Scan()
	require.NoError(t, err)
	require.Empty(t, snapshot.Status.Blind)
	return snapshot.Status.Work
}

// podWithExecs has a sandbox and two containers, whose runtime has this PID.
func podWithExecs(runtime int) []madeUp {
	return []madeUp{
		{pid: 5, parent: runtime, container: "f", name: "pause", nested: true},
		{pid: 10, parent: runtime, container: "a", name: "first", terminal: 0x8800},
		{pid: 11, parent: 10, container: "a", name: "worker"},
		{pid: 20, parent: runtime, container: "a", name: "migrate"},
		{pid: 21, parent: 20, container: "a", name: "psql", follower: true},
		{pid: 22, parent: runtime, container: "a", name: "bash", terminal: 0x8801},
		{pid: 23, parent: 5, container: "a", name: "daemon"},
		{pid: 24, parent: runtime, container: "a", name: "runc:[2:INIT]"},
		{pid: 25, parent: runtime, container: "a", name: "holdfast:hold"},
		{pid: 30, parent: runtime, container: "b", name: "restarted"},
		{pid: 31, parent: runtime, container: "b", name: "tar"},
	}
}

func TestASidecarTellsExecsFromFirstProcesses(t *testing.T) {
	n := newFakeNode(t)
	n.add(podWithExecs(0)...)
	n.add(madeUp{pid: 40, container: "c", name: "holdfast-tracke"}, madeUp{pid: 41, container: "c", name: "beside-us"})
	require.NoError(t, os.Remove(filepath.Join(n.dir, "self")))
	require.NoError(t, os.Symlink("40", filepath.Join(n.dir, "self")))

	pod := NewPod(proc.At(n.dir))
	assert.Empty(t, workOf(t, pod), "nobody has asked")
	pod.Ask(work.Exec)
	assert.ElementsMatch(t, []string{"exec migrate a", "exec tar b", "exec beside-us c"}, brief(workOf(t, pod)))
}

func TestANodeReportsWorkOnlyForThePodsAskedAbout(t *testing.T) {
	n := newFakeNode(t)
	n.add(madeUp{pid: 3, parent: 1, name: "containerd-shim"})
	n.add(podWithExecs(3)...)
	n.add(madeUp{pid: 40, parent: 3, container: "c", name: "other"}, madeUp{pid: 41, parent: 3, container: "c", name: "unasked"})
	n.Ask("uid", []string{idOf("a"), idOf("b")}, work.Default)
	var found [][]string
	for _, c := range n.scan() {
		assert.Empty(t, c.Error)
		found = append(found, brief(c.Work))
	}
	assert.Equal(t, [][]string{{"exec migrate a"}, {"exec tar b"}, nil, nil}, found)

	require.NoError(t, os.WriteFile(filepath.Join(n.dir, "11", "stat"), []byte("nonsense"), 0o600))
	failed := n.scan()[0]
	assert.NotEmpty(t, failed.Error)
	assert.Equal(t, found[0], brief(failed.Work), "a failed scan must not restart a session's idle time")

	assert.Empty(t, n.asked.due(nil, time.Now().Add(keepAbsent)))
	assert.Empty(t, n.asked.pods, "the pod has gone")
}

func TestOnlyAnAuthenticatedConnectionWithoutATerminalIsSSH(t *testing.T) {
	mask := func(signals ...syscall.Signal) (bits uint64) {
		for _, s := range signals {
			bits |= 1 << (s - 1)
		}
		return bits
	}
	listener, monitor, serving := mask(syscall.SIGHUP, syscall.SIGCHLD, syscall.SIGTERM), mask(syscall.SIGHUP, syscall.SIGTERM), mask(syscall.SIGCHLD)
	n := newFakeNode(t)
	n.add(
		madeUp{pid: 10, parent: 1, name: "sshd", caught: listener},
		madeUp{pid: 20, parent: 10, name: "sshd", caught: mask(syscall.SIGALRM)}, madeUp{pid: 21, parent: 20, name: "sshd"}, // not authenticated
		madeUp{pid: 30, parent: 10, name: "sshd", caught: serving}, // root, with -N
		madeUp{pid: 40, parent: 10, name: "sshd-session", caught: monitor}, madeUp{pid: 41, parent: 40, name: "sshd-session", caught: serving},
		madeUp{pid: 42, parent: 41, name: "sshd-session", caught: serving}, // internal-sftp
		madeUp{pid: 50, parent: 10, name: "sshd", caught: serving}, madeUp{pid: 51, parent: 50, name: "login", terminal: 0x8800},
		madeUp{pid: 60, parent: 10, name: "sshd", caught: serving}, madeUp{pid: 61, parent: 60, name: "login", terminal: 0x8801},
		madeUp{pid: 62, parent: 60, name: "editor"},
		madeUp{pid: 70, parent: 1, name: "dropbear"}, madeUp{pid: 71, parent: 70, name: "dropbear"}, madeUp{pid: 72, parent: 71, name: "scp"},
	)
	pod := NewPod(proc.At(n.dir))
	pod.Ask(work.SSH)
	assert.ElementsMatch(t, []string{"ssh sshd", "ssh sshd-session", "ssh editor", "ssh scp"}, brief(workOf(t, pod)))
}

// script runs a shell that has no terminal. Each call of step sends it a line and waits for one on its standard error.
func script(t *testing.T, text string) (pid int, step func()) {
	cmd := exec.Command("sh", "-c", text)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() })
	lines := bufio.NewReader(stderr)
	return cmd.Process.Pid, func() {
		_, err := io.WriteString(stdin, "\n")
		require.NoError(t, err)
		_, err = lines.ReadString('\n')
		require.NoError(t, err)
	}
}

func TestATreeIsActiveAtFirstAndWhenItWrites(t *testing.T) {
	fs := proc.At("/proc")
	pid, step := script(t, "while read x; do echo >&2; done")
	var found tree
	connections, now := newWorkScanner(fs, nil).connections, time.Now()
	idle := func() time.Duration {
		p, err := fs.Process(pid)
		require.NoError(t, err)
		now = now.Add(time.Minute)
		found.observe(fs, connections.NewMeter(), []proc.Process{p}, now, new(maxIOFiles))
		return now.Sub(found.active)
	}
	assert.Zero(t, idle())
	assert.Equal(t, time.Minute, idle())
	step()
	require.Eventually(t, func() bool { return idle() == 0 }, time.Minute, time.Millisecond)
	assert.Equal(t, time.Minute, idle())
}

func TestARelayIsActiveOnlyBeyondKeepalives(t *testing.T) {
	n := newFakeNode(t)
	folder := filepath.Dir(n.put(10, 1, "", "sshd", 0))
	var r relay
	bytes, calls, now := 0, 0, time.Now()
	active := func(moreBytes, moreCalls int) bool {
		bytes, calls, now = bytes+moreBytes, calls+moreCalls, now.Add(2*time.Second)
		require.NoError(t, os.WriteFile(filepath.Join(folder, "io"), fmt.Appendf(nil, "rchar: %d\nwchar: 0\nsyscr: %d\nsyscw: 0\n", bytes, calls), 0o600))
		return r.active(proc.At(n.dir), proc.Process{ID: proc.ID{PID: 10}}, now)
	}
	active(5000, 10)
	assert.False(t, active(0, 0))
	assert.False(t, active(4*(100+84), 8), "both sides send one a second")
	assert.True(t, active(1000, 2))
	assert.True(t, active(40*36, 40))
}

func TestOnlySustainedCPUUseIsLoad(t *testing.T) {
	now := time.Now()
	shell, job := proc.Process{ID: proc.ID{PID: 1}, Name: "shell"}, proc.Process{ID: proc.ID{PID: 2}, Name: "job"}
	var load cpuLoad
	period := func(used time.Duration) bool {
		now, job.CPU = now.Add(2*time.Second), job.CPU+used
		return load.observe([]proc.Process{shell, job}, now)
	}
	for _, used := range []time.Duration{0, time.Second, time.Second, 0, 50 * ms, 50 * ms, 50 * ms, time.Second, time.Second} {
		require.False(t, period(used))
	}
	require.True(t, period(time.Second))
	assert.Equal(t, "job", load.busiest.Name)

	busy := now
	require.True(t, period(0))
	assert.Equal(t, busy, load.active, "it goes idle while the job rests")

	for range loadPeriods {
		period(time.Second)
	}
	shell.ChildCPU = job.CPU + time.Second
	assert.True(t, load.observe([]proc.Process{shell}, now.Add(2*time.Second)))
	assert.False(t, load.observe([]proc.Process{shell}, now.Add(4*time.Second)), "the job has exited")
}

func TestAJobIsPresumedBusyAfterARestart(t *testing.T) {
	job := proc.Process{ID: proc.ID{PID: 2}, CPU: time.Hour}
	now := job.StartedAt().Add(time.Hour)
	var load cpuLoad
	assert.True(t, load.observe([]proc.Process{job}, now))
	assert.False(t, load.observe([]proc.Process{job}, now.Add(2*time.Second)))
}

func TestTheCPUUseOfAnExecIsMarkedAsThatExecs(t *testing.T) {
	n := newFakeNode(t)
	n.add(madeUp{pid: 10, container: "a", name: "first"}, madeUp{pid: 20, container: "a", name: "hook"})
	fs, now := proc.At(n.dir), time.Now()
	scanner, processes := newWorkScanner(fs, nil), []proc.Process{{ID: proc.ID{PID: 10}, Session: 10}, {ID: proc.ID{PID: 20}, Session: 20, Name: "hook"}}
	var found []trackerapi.Session
	for range loadPeriods + 1 {
		scan := workScan{workScanner: scanner, family: newFamily(slices.Clone(processes), func(int) string { return "a" }), wants: wants{cpu: true}, now: now, userName: numericUser}
		var err error
		found, err = scan.run()
		require.NoError(t, err)
		now, processes[1].CPU = now.Add(2*time.Second), processes[1].CPU+time.Second
	}
	require.Equal(t, []string{"cpu hook a"}, brief(found))
	assert.True(t, found[0].InExec)
}

func TestTheOneLinerAsksForMoreTimeAndIsRemembered(t *testing.T) {
	shell, _ := script(t, "while :; do "+extendcommand.Shell+"; done")
	fs, known, now := proc.At("/proc"), extensions{}, time.Now()
	describe := func(p proc.Process) trackerapi.Session {
		return trackerapi.Session{Kind: trackerapi.KindExtension, User: strconv.Itoa(p.Parent)}
	}
	var found []trackerapi.Session
	require.Eventually(t, func() bool {
		entries, _ := fs.List()
		var processes []proc.Process
		for _, e := range entries {
			if p, err := fs.Process(e.PID); err == nil && p.Session == shell {
				processes = append(processes, p)
			}
		}
		found = known.observe(newFamily(processes, nil), now, describe)
		return len(found) > 0
	}, time.Minute, time.Millisecond)
	assert.Equal(t, []trackerapi.Session{{Kind: trackerapi.KindExtension, Command: "30m", User: strconv.Itoa(shell)}}, found)
	assert.Equal(t, found, known.observe(newFamily(nil, nil), now.Add(keepExtension-1), describe))
	assert.Empty(t, known.observe(newFamily(nil, nil), now.Add(keepExtension), describe))
}

func TestNoKindCrowdsOutAnotherAndProbesGoBeforeOlderExecs(t *testing.T) {
	start := time.Now()
	sessions := []trackerapi.Session{{Kind: trackerapi.KindSSH, IdleSeconds: 100}}
	for i := range 100 {
		sessions = append(sessions, trackerapi.Session{Kind: trackerapi.KindExec, StartedAt: start.Add(-time.Duration(i) * time.Second)})
	}
	kept := leastIdleOfEachKind(sessions)
	require.Len(t, kept, trackerapi.MaxSessions+1)
	assert.Equal(t, trackerapi.KindSSH, kept[0].Kind)
	assert.Equal(t, start.Add(-99*time.Second), kept[1].StartedAt)
}

func TestRequestsAddUpWithinBoundsAndExpire(t *testing.T) {
	var a asked
	now := time.Now()
	assert.Zero(t, a.wants(now))
	a.add("cpu", now)
	for port := 1; port <= 100; port++ {
		a.add(work.List(fmt.Sprint("exec,port:", port)), now.Add(time.Duration(port)*time.Second))
	}
	a.trim(now, nil)
	require.Len(t, a.ports, 100, "no scan has looked at them yet")
	a.trim(now.Add(2*time.Minute), nil)
	got := a.wants(now.Add(2 * time.Minute))
	assert.True(t, got.cpu && got.exec && !got.ssh)
	require.Len(t, got.ports, maxAskedPorts)
	assert.Contains(t, got.ports, 100)
	assert.False(t, a.wants(now.Add(keepAsked)).cpu)
	assert.Zero(t, a.wants(now.Add(2*keepAsked)))
}

func TestTreesAreBoundedAndTheRestCountAsActive(t *testing.T) {
	const many = 3 * maxTrees
	for kind, next := range map[trackerapi.Kind]func(pid int) []madeUp{
		trackerapi.KindExec: func(pid int) []madeUp { return []madeUp{{pid: pid, container: "a", name: "sleep"}} },
		trackerapi.KindSSH: func(pid int) []madeUp { // Each is below the one before.
			return []madeUp{{pid: pid, parent: pid - 1, name: "sshd", caught: 1 << (syscall.SIGCHLD - 1)}, {pid: pid + 1, parent: pid, name: "sh"}}
		},
	} {
		n := newFakeNode(t)
		for i := range many {
			n.add(next(10 + 2*i)...)
		}
		pod := NewPod(n.fs)
		pod.Ask(work.List(kind))
		workOf(t, pod)
		require.Len(t, pod.work.trees, maxTrees, kind)
		for _, followed := range pod.work.trees {
			require.Len(t, followed.processes, 1, kind)
			followed.active = followed.active.Add(-time.Hour)
		}
		found := workOf(t, pod)
		require.Len(t, found, trackerapi.MaxSessions, kind)
		for _, s := range found {
			assert.Equal(t, kind, s.Kind)
			assert.Zero(t, s.IdleSeconds, kind)
		}
	}
}

func TestRequestsForOtherPortsDoNotEvictOneInUse(t *testing.T) {
	server, port, _ := sshd(t, 1)
	dir := view(t, server.PID)
	require.NoError(t, os.Symlink("/proc/self", filepath.Join(dir, "self")))
	pod := NewPod(proc.At(dir))
	pod.Ask(work.List(fmt.Sprint("port:", port)))
	// The kernel may skip a socket while others come and go.
	require.Eventually(t, func() bool {
		_, err := pod.Scan()
		return err == nil && pod.work.connections.PortsInUse()[port]
	}, time.Minute, time.Millisecond)

	for other := 1; other <= 3*maxAskedPorts; other++ {
		pod.Ask(work.List(fmt.Sprint("port:", other)))
	}
	workOf(t, pod)
	assert.Contains(t, pod.wants().ports, port)
	assert.Len(t, pod.wants().ports, maxAskedPorts+1)
}
