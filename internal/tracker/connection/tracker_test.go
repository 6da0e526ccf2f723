package connection

import (
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// pod has real processes and sockets, and a clock that only a scan moves. The test itself plays the runtime.
type pod struct {
	*Tracker
	t        *testing.T
	dir      string
	listener net.Listener
	port     int
	request  Request
	now      time.Time
}

// inBothModes runs test as a sidecar and as a node tracker.
func inBothModes(t *testing.T, test func(*testing.T, *pod)) {
	for name, ration := range map[string]*Ration{"sidecar": nil, "node": NewRation()} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			t.Cleanup(func() { _ = listener.Close() })
			p := &pod{t: t, dir: t.TempDir(), listener: listener, port: listener.Addr().(*net.TCPAddr).Port, now: time.Now()}
			p.Tracker = NewTracker(proc.At(p.dir), ration)
			p.runtimeUIDs, p.maxSockets = []uint64{uint64(os.Getuid())}, math.MaxInt
			p.request = Request{Forwards: true, Network: proc.At("/proc").OwnNetwork(), Relist: func() ([]int, error) { return nil, nil }}
			test(t, p)
		})
	}
}

func (p *pod) connect() (client, server *net.TCPConn) {
	dialled, err := net.Dial("tcp", p.listener.Addr().String())
	require.NoError(p.t, err)
	accepted, err := p.listener.Accept()
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return dialled.(*net.TCPConn), accepted.(*net.TCPConn)
}

// run starts a process of the pod that has the socket open, and returns its PID. Unless it is readable, a look
// at its descriptors fails as it does for another user's.
func (p *pod) run(name string, conn *net.TCPConn, readable bool) int {
	file, err := conn.File()
	require.NoError(p.t, err)
	defer func() { _ = file.Close() }()
	cmd := exec.Command("sh", "-c", `printf %s "$0" >/proc/self/comm; echo; read x`, name)
	cmd.ExtraFiles = []*os.File{file}
	stdin, err := cmd.StdinPipe()
	require.NoError(p.t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(p.t, err)
	require.NoError(p.t, cmd.Start())
	p.t.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	_, err = stdout.Read(make([]byte, 1))
	require.NoError(p.t, err)

	pid := cmd.Process.Pid
	folder := filepath.Join(p.dir, strconv.Itoa(pid))
	require.NoError(p.t, os.Mkdir(folder, 0o700))
	for link, target := range map[string]string{"stat": "stat", "status": "status", "fd": map[bool]string{true: "fd", false: "stat"}[readable]} {
		require.NoError(p.t, os.Symlink(fmt.Sprintf("/proc/%d/%s", pid, target), filepath.Join(folder, link)))
	}
	p.request.PIDs = append(p.request.PIDs, pid)
	return pid
}

// scan returns the uses of the pod's port. Other tests have connections in this network namespace too.
func (p *pod) scan(after time.Duration) (uses []Use) {
	p.now = p.now.Add(after)
	if p.gate.fruitless > 0 {
		p.gate = gate{}
	}
	all, err := p.Scan(p.request, p.now)
	require.NoError(p.t, err)
	for _, use := range all {
		if use.Port == p.port {
			uses = append(uses, use)
		}
	}
	return uses
}

// await scans until there is a use. The kernel may skip a socket while others come and go.
func (p *pod) await(after time.Duration) Use {
	for deadline := time.Now().Add(time.Minute); ; p.gate.reopen() {
		if uses := p.scan(after); len(uses) > 0 {
			require.Len(p.t, uses, 1)
			return uses[0]
		}
		require.True(p.t, time.Now().Before(deadline), "no use was found")
	}
}

func (p *pod) send(from, to net.Conn, size int) {
	_, err := from.Write(make([]byte, size))
	require.NoError(p.t, err)
	_, err = io.ReadFull(to, make([]byte, size))
	require.NoError(p.t, err)
}

func TestAForwardIsOneUseWhileConnectionsComeAndGo(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pod) {
		client, server := p.connect()
		p.run("jupyter", server, true)
		first := p.await(0)
		assert.Equal(t, trackerapi.KindPortForward, first.Kind)
		assert.Equal(t, "jupyter", first.Server.Name)
		assert.Equal(t, first.Active, p.await(time.Hour).Active, "an open connection is no activity")

		p.send(client, server, 1)
		use := p.await(time.Second)
		assert.Equal(t, p.now, use.Active)

		require.NoError(t, client.Close())
		require.Len(t, p.scan(linger-time.Second), 1)
		client, server = p.connect()
		p.run("jupyter", server, true)
		use = p.await(time.Second / 2)
		assert.Equal(t, first.Since, use.Since)
		assert.Equal(t, p.now, use.Active)

		require.NoError(t, client.Close())
		require.Eventually(t, func() bool { return len(p.scan(linger)) == 0 }, time.Minute, time.Millisecond)
	})
}

func TestThePodsOwnConnectionsAreNoForwards(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pod) {
		client, server := p.connect()
		p.run("server", server, true)
		late := p.run("client", client, true)
		p.request.PIDs, p.request.Relist = p.request.PIDs[:1], func() ([]int, error) { return []int{late}, nil }
		assert.Empty(t, p.scan(0), "the client started after the pod's processes were listed")

		client, _ = p.connect()
		p.run("client", client, true)
		uses, err := p.Scan(Request{Forwards: true, Network: p.request.Network, PIDs: p.request.PIDs[1:], Relist: func() ([]int, error) { return nil, nil }}, p.now.Add(time.Hour))
		require.NoError(t, err)
		assert.Empty(t, uses, "the pod dialled a server that is not its own")
	})
}

func TestSSHKeepalivesThroughAForwardAreNoActivity(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pod) {
		client, server := p.connect()
		p.run("sshd", server, true)
		first := p.await(0)
		p.send(client, server, 100)
		assert.Equal(t, first.Active, p.await(time.Second).Active)
		p.send(client, server, 1000)
		use := p.await(time.Second)
		assert.Equal(t, p.now, use.Active)
	})
}

func TestAForwardInDoubtCountsButDoesNotStayActive(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pod) {
		client, server := p.connect()
		require.NoError(t, client.SetKeepAlivePeriod(time.Hour))
		p.run("another user's", server, false)
		assert.Empty(t, p.scan(0), "the runtime's keepalives are more frequent")

		client, server = p.connect()
		first := p.await(time.Second)
		p.send(client, server, 1000)
		assert.Equal(t, first.Active, p.await(time.Second).Active)
	})
}

func TestAConnectionToAPortCountsOnceItOutlastsAProbe(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pod) {
		p.request.Forwards, p.request.Ports = false, []int{p.port}
		p.connect()
		p.scan(0)
		assert.Empty(t, p.scan(time.Hour), "on the node's network, the server may not be the pod's")

		_, server := p.connect()
		p.run("postgres", server, true)
		assert.Equal(t, trackerapi.KindPort, p.await(minAge).Kind)
	})
}

func TestAYoungConnectionToAPortIsNoUse(t *testing.T) {
	now := time.Now()
	tracker := NewTracker(proc.At("/proc"), nil)
	tracker.links = map[linkKey]*link{{useKey{trackerapi.KindPort, 22}, 1}: {opened: now}}
	assert.Empty(t, tracker.update(now.Add(minAge-1)))
	assert.Len(t, tracker.update(now.Add(minAge)), 1)
}

func TestBytesFollowsTheConnectionsOfProcesses(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pod) {
		client, server := p.connect()
		pids := []int{p.run("psql", client, true)}
		bytes := func() uint64 { sum, _ := p.NewMeter().Bytes(pids); return sum }
		before := bytes()
		p.send(server, client, 500)
		require.Eventually(t, func() bool { return bytes() >= before+500 }, time.Minute, time.Millisecond)
	})
}

func TestOneScanHasOneBudgetOfDescriptors(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pod) {
		client, _ := p.connect()
		pid, meter := p.run("psql", client, true), p.NewMeter()
		require.NotEmpty(t, meter.Pipes(pid))
		for calls, ok := 0, true; ok; calls++ {
			require.Less(t, calls, maxDescriptors)
			_, ok = meter.Bytes(slices.Repeat([]int{pid}, 100))
		}
		assert.Empty(t, meter.Pipes(pid))

		_, ok := p.NewMeter().Bytes(slices.Repeat([]int{pid}, maxDescriptors))
		assert.True(t, ok, "the first has had all that it could ever get")
	})
}

func TestAForwardJudgedByAStaleListCountsAndIsJudgedAgain(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *pod) {
		client, server := p.connect()
		p.run("server", server, true)
		p.request.Relist = func() ([]int, error) { return nil, ErrStale }
		p.await(0)

		p.run("too new for that list", client, true)
		assert.Empty(t, p.scan(linger))
	})
}

func TestAConnectionThatStaysUndecidedCostsOneRelisting(t *testing.T) {
	key, relisted := linkKey{useKey{trackerapi.KindPortForward, 80}, 1}, 0
	tracker, fresh := NewTracker(proc.At(t.TempDir()), nil), map[linkKey]candidate{key: {}}
	request := Request{Relist: func() ([]int, error) { relisted++; return nil, nil }}
	for range 3 {
		_, err := tracker.findHolders(request, fresh)
		require.NoError(t, err)
		tracker.undecided = map[linkKey]bool{key: true}
	}
	assert.Equal(t, 1, relisted)
}
