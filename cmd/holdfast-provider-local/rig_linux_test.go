package main

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

const (
	cluster  = "c"
	token    = "token"
	patience = 2 * time.Minute
)

// rig runs the command. Its agent is a script that notes each start in the file "starts", unless it is the real one.
type rig struct {
	*testing.T
	root, listen string
	provider     *process.Process
	client       *providerapi.Client
}

func newRig(t *testing.T, script string) *rig {
	t.Parallel()
	address, err := loopback.Reserve()
	require.NoError(t, err)
	t.Cleanup(address.Release)
	ports, err := address.FreePorts(1)
	require.NoError(t, err)
	r := &rig{T: t, root: t.TempDir(), listen: ports[0]}
	r.client, err = providerapi.NewClient("http://"+r.listen, token, nil)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(r.root, "token"), []byte(token), 0o600))

	agent := filepath.Join(r.root, "holdfast-agent")
	if script == "" {
		built, err := binaries.Build(t.Context(), "holdfast-agent")
		require.NoError(t, err)
		require.NoError(t, os.Symlink(built, agent))
	} else {
		// Written by a child, so that no fork of this process holds it open for writing when it is run.
		write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, agent)
		write.Stdin = strings.NewReader("#!/bin/sh\necho \"$@\" >>starts\n" + script + "\n")
		require.NoError(t, write.Run())
	}
	t.Cleanup(func() {
		assert.Eventually(t, func() bool {
			left := r.processes()
			for _, pid := range left {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			return len(left) == 0
		}, patience, 10*time.Millisecond)
	})
	return r
}

func (r *rig) run(args ...string) *process.Process {
	command, err := binaries.Build(r.Context(), "holdfast-provider-local")
	require.NoError(r, err)
	cmd := exec.Command(command, append([]string{"--listen", r.listen, "--dir", "instances", "--token-file", "token"}, args...)...)
	cmd.Dir, cmd.Env = r.root, []string{"PATH=" + r.root + ":/usr/bin:/bin", "RIG=" + r.root}
	p, err := process.Start(cmd)
	require.NoError(r, err)
	r.Cleanup(p.Kill)
	return p
}

func (r *rig) start(args ...string) {
	r.client.Close()
	r.provider = r.run(args...)
	require.NoError(r, r.provider.AwaitHTTP(r.Context(), http.DefaultClient, "http://"+r.listen+"/healthz"))
}

// processes returns all that this rig's providers started and that still run.
func (r *rig) processes() (pids []int) {
	all, err := procfs.AllProcs()
	assert.NoError(r, err)
	for _, p := range all {
		environment, _ := p.Environ()
		if slices.Contains(environment, "RIG="+r.root) && (r.provider == nil || p.PID != r.provider.PID()) {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

func (r *rig) path(uid, name string) string {
	return filepath.Join(r.root, "instances", cluster, uid, name)
}

func (r *rig) read(uid, name string) string {
	content, _ := os.ReadFile(r.path(uid, name))
	return string(content)
}

func (r *rig) pid(uid string) int {
	pid, err := strconv.Atoi(strings.TrimSpace(r.read(uid, "pid")))
	require.NoError(r, err)
	return pid
}

func request(uid string) providerapi.CreateRequest {
	return providerapi.CreateRequest{Machine: providerapi.Machine{UID: uid, Namespace: "default", Name: uid}}
}

func (r *rig) create(uid string) providerapi.Instance {
	instance, err := r.client.Create(r.Context(), cluster, request(uid))
	require.NoError(r, err)
	return instance
}

func (r *rig) delete(uid string) providerapi.State {
	instance, err := r.client.Delete(r.Context(), cluster, uid)
	require.NoError(r, err)
	return instance.State
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	require.Eventually(r, done, patience, 5*time.Millisecond, what)
}

func (r *rig) awaitState(uid string, want providerapi.State) {
	r.Helper()
	r.await(string(want), func() bool {
		instance, _ := r.client.Get(r.Context(), cluster, uid)
		return instance.State == want
	})
}

func (r *rig) awaitProcesses(n int) {
	r.Helper()
	r.await(strconv.Itoa(n)+" processes", func() bool { return len(r.processes()) == n })
}

// backdate makes a time in an instance's record lie long ago. The provider must be stopped.
func (r *rig) backdate(uid, field string) {
	record := strings.TrimSuffix(r.read(uid, "instance.json"), "}") + `,"` + field + `":"2020-01-01T00:00:00Z"}`
	require.NoError(r, os.WriteFile(r.path(uid, "instance.json"), []byte(record), 0o600))
}
