package session

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	enforced   = "cri-containerd.apparmor.d (enforce)\n"
	unconfined = "unconfined\n"
)

// label writes a process's security label into a file under attr.
func (n fakeNode) label(pid int, file, label string) {
	path := filepath.Join(n.dir, strconv.Itoa(pid), "attr", file)
	require.NoError(n.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(n.t, os.WriteFile(path, []byte(label), 0o600))
}

// putSidecar makes the process the one that scans.
func (n fakeNode) putSidecar(pid int) {
	n.put(pid, 0, "f", "holdfast-tracker", 0)
	require.NoError(n.t, os.Remove(filepath.Join(n.dir, "self")))
	require.NoError(n.t, os.Symlink(strconv.Itoa(pid), filepath.Join(n.dir, "self")))
}

func TestASidecarLeavesASandboxUnreadOnlyWhereAppArmorWouldLogIt(t *testing.T) {
	const selinux = "system_u:system_r:container_t:s0:c1,c2\x00"
	for name, tc := range map[string]struct {
		file, own, first string
		read             bool
	}{
		"beside containerd's sandbox":     {"apparmor/current", enforced, unconfined, false},
		"the same before Linux 5.8":       {"current", enforced, unconfined, false},
		"in the workload's own container": {"apparmor/current", enforced, enforced, true},
		"with no profile":                 {"apparmor/current", unconfined, unconfined, true},
		"under SELinux":                   {"current", selinux, selinux, true},
		"with no security module":         {"other", "", "", true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newFakeNode(t)
			n.putSidecar(7)
			n.label(7, tc.file, tc.own)
			n.put(1, 0, "a", "first", 0x8800) // The terminal shows whether it was read.
			n.label(1, tc.file, tc.first)
			n.put(20, 0, "b", "privileged", 0x8800)
			n.label(20, tc.file, unconfined)

			var seen []string
			for _, s := range scan(t, n.dir).Sessions {
				seen = append(seen, s.Command)
			}
			want := []string{"privileged"}
			if tc.read {
				want = []string{"first", "privileged"}
			}
			assert.Equal(t, want, seen)
		})
	}
}

// The cgroups are those that a sidecar sees from its own cgroup namespace, under cgroup v2 and the systemd driver.
func TestAnUnreadSandboxsOrphanIsNoExec(t *testing.T) {
	n := newFakeNode(t)
	n.putSidecar(7)
	n.label(7, "current", enforced)
	n.put(1, 0, "a", "pause", 0)
	n.label(1, "current", unconfined)
	n.put(10, 0, "b", "server", 0)
	n.put(20, 1, "b", "orphan", 0)
	n.put(30, 0, "b", "tar", 0)
	sibling := "0::/../cri-containerd-" + idOf("b") + ".scope\n"
	for pid, cgroup := range map[string]string{"7": "0::/\n", "10": sibling, "20": sibling, "30": sibling} {
		require.NoError(t, os.WriteFile(filepath.Join(n.dir, pid, "cgroup"), []byte(cgroup), 0o600))
	}

	pod := NewPod(n.fs)
	execs, err := work.Parse("exec")
	require.NoError(t, err)
	pod.Ask(execs)
	snapshot, err := pod.Scan()
	require.NoError(t, err)
	require.Len(t, snapshot.Status.Work, 1)
	found := snapshot.Status.Work[0]
	assert.Equal(t, []any{trackerapi.KindExec, "tar", idOf("b")}, []any{found.Kind, found.Command, found.ContainerID})
}
