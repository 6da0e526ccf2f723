package session

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/connection"
	"github.com/holdfast-operator/holdfast/internal/tracker/holdcommand"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// fakeNode is a Node over a folder of made-up processes.
type fakeNode struct {
	*Node
	t   *testing.T
	dir string
}

func newFakeNode(t *testing.T) fakeNode {
	dir := t.TempDir()
	require.NoError(t, os.Symlink("0", filepath.Join(dir, "self")))
	n := NewNode(proc.At(dir))
	n.timeout = time.Minute
	return fakeNode{n, t, dir}
}

func idOf(container string) string { return strings.Repeat(container, 64) }

// put writes a process that leads its own session. An empty container is the host.
func (n fakeNode) put(pid, parent int, container, name string, terminal proc.Device) (stat string) {
	folder := filepath.Join(n.dir, strconv.Itoa(pid))
	require.NoError(n.t, os.MkdirAll(folder, 0o700))
	for file, content := range map[string]string{
		"stat":      fmt.Sprintf("%d (%s) S %d 0 %d %d 0 0 0 0 0 0 0 0 0 0 0 0 1 0 %d 0\n", pid, name, parent, pid, terminal, pid),
		"status":    fmt.Sprintf("Name:\tx\nPPid:\t%d\nUid:\t1000\t1000\nvoluntary_ctxt_switches:\t1\n", parent),
		"cgroup":    "0::/k8s.io/" + idOf(container) + "\n",
		"mountinfo": "",
	} {
		require.NoError(n.t, os.WriteFile(filepath.Join(folder, file), []byte(content), 0o600))
	}
	return filepath.Join(folder, "stat")
}

func (n fakeNode) scan() []trackerapi.Container {
	snapshot, err := n.Scan()
	require.NoError(n.t, err)
	return snapshot.Status.Containers
}

func TestEveryContainerIsListedWithItsOwnSessions(t *testing.T) {
	n := newFakeNode(t)
	n.put(10, 1, "", "bash", 0x8800)
	n.put(20, 1, "a", "nginx", 0)
	n.put(30, 1, "b", "zsh", 0x8800)
	n.put(31, 1, "b", holdcommand.ProcessName, 0)
	n.put(32, 31, "b", "rsync", 0)
	started := func(pid int) time.Time { return proc.ID{Start: time.Duration(pid) * 10 * ms}.StartedAt() }
	assert.Equal(t, []trackerapi.Container{
		{ID: idOf("a"), Sessions: []trackerapi.Session{}},
		{ID: idOf("b"), Sessions: []trackerapi.Session{
			{Kind: trackerapi.KindTerminal, ContainerID: idOf("b"), Terminal: "pts/0", User: "1000", Command: "zsh", StartedAt: started(30)},
			{Kind: trackerapi.KindCommand, ContainerID: idOf("b"), User: "1000", Command: "rsync", StartedAt: started(31)},
		}},
	}, n.scan())

	n.put(10, 1, "a", "bash", 0x8800)
	require.NoError(t, os.RemoveAll(filepath.Join(n.dir, "20")))
	assert.Len(t, n.scan()[0].Sessions, 1, "the runtime moved a process into the container")
	assert.Len(t, n.owners.memberships, 4)
}

func TestOneContainersTroubleHurtsOnlyItself(t *testing.T) {
	n := newFakeNode(t)
	n.put(10, 1, "a", "sh", 0x8800)
	require.NoError(t, os.WriteFile(n.put(20, 1, "b", "sh", 0), []byte("nonsense"), 0o600))
	for i := range maxInspected + 50 {
		n.put(100+i, 1, "c", "sh", 0x8800)
	}
	containers := n.scan()
	assert.Len(t, containers[0].Sessions, 1)
	assert.Contains(t, containers[1].Error, "reading process 20")
	assert.Len(t, containers[2].Sessions, trackerapi.MaxSessions)
	assert.Len(t, n.containers[proc.Container{ID: idOf("c")}].group.histories, maxInspected)
	assert.Zero(t, n.scan()[2].Sessions[0].IdleSeconds, "a terminal that was not inspected is in use")
}

func TestAHungContainerDelaysOneScan(t *testing.T) {
	n := newFakeNode(t)
	stat := n.put(20, 1, "b", "sh", 0)
	require.NoError(t, os.Remove(stat))
	require.NoError(t, syscall.Mkfifo(stat, 0o600)) // opening it blocks
	n.timeout = 50 * ms
	assert.Equal(t, errStuck.Error(), n.scan()[0].Error)

	n.timeout = time.Hour
	n.put(10, 1, "a", "sh", 0x8800)
	containers := n.scan()
	assert.Len(t, containers[0].Sessions, 1)
	assert.Equal(t, errStuck.Error(), containers[1].Error)

	writer, err := os.OpenFile(stat, os.O_WRONLY, 0)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	require.NoError(t, os.Remove(stat))
	n.put(20, 1, "b", "sh", 0)
	for deadline := time.Now().Add(time.Minute); n.scan()[1].Error != ""; {
		require.True(t, time.Now().Before(deadline), "the container never recovered")
	}
}

func TestThePodsOfAScanShareOneRelisting(t *testing.T) {
	n := newFakeNode(t)
	n.put(10, 1, "a", "sh", 0)
	relist := shareListing(n.members)
	first, err := relist()
	require.NoError(t, err)
	second, err := relist()
	require.ErrorIs(t, err, connection.ErrStale)
	assert.Equal(t, first, second)
	assert.EqualValues(t, 1, n.owners.scans)
}
