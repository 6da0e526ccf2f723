package machines

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/process"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

// startLocal runs the real local provider, and returns a way to find the processes that it has started.
func (s *site) startLocal() (agents func() []int) {
	command, err := binaries.Build(s.Context(), "holdfast-provider-local")
	require.NoError(s, err)
	agent, err := binaries.Build(s.Context(), "holdfast-agent")
	require.NoError(s, err)
	address, err := loopback.Reserve()
	require.NoError(s, err)
	s.Cleanup(address.Release)
	dir, listen := s.TempDir(), address.Port(8080)
	require.NoError(s, os.Symlink(agent, filepath.Join(dir, "holdfast-agent")))
	require.NoError(s, os.WriteFile(filepath.Join(dir, "token"), []byte("token"), 0o600))

	mark := "STARTED_BY_TEST=" + dir
	cmd := exec.Command(command, "--listen", listen, "--dir", "instances", "--token-file", "token")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir, mark}
	provider, err := process.Start(cmd)
	require.NoError(s, err)
	agents = func() (pids []int) {
		all, err := procfs.AllProcs()
		require.NoError(s, err)
		for _, p := range all {
			if environment, _ := p.Environ(); slices.Contains(environment, mark) && p.PID != provider.PID() {
				pids = append(pids, p.PID)
			}
		}
		return pids
	}
	s.Cleanup(func() {
		provider.Kill()
		for _, pid := range agents() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	require.NoError(s, provider.AwaitHTTP(s.Context(), http.DefaultClient, "http://"+listen+"/healthz"))
	s.addProvider("http://"+listen, "token")
	return agents
}

func TestTheLocalProviderRunsRealAgents(t *testing.T) {
	t.Parallel()
	s := &site{Space: testspace.New(t, cluster)}
	agents := s.startLocal()
	set := s.addSet("set", 1, s.spec())
	first := s.awaitLaunched(1)[0]
	assert.Equal(t, v1alpha1.PhaseRunning, s.await(first, "Ready", "Healthy").Status.Phase)

	pids := agents()
	require.Len(t, pids, 1)
	require.NoError(t, syscall.Kill(pids[0], syscall.SIGKILL))
	second := s.awaitLaunched(1, first)[0]
	s.await(second, "Ready", "Healthy")

	// With a grace period of 15 minutes, only the agent's acknowledgement ends this in time.
	s.remove(set)
	s.awaitGone(set)
	assert.Empty(t, agents())
}
