package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/conformance"
)

// idle ends by itself, should the test be killed.
const idle = "exec sleep 600"

func TestConformsWithTheRealAgent(t *testing.T) {
	r := newRig(t, "")
	r.start()
	conformance.Run(t, conformance.Target{
		URL: "http://" + r.listen, Token: token, Config: json.RawMessage(`{}`), BadConfig: json.RawMessage(`{"command": "true"}`),
	})
	r.awaitProcesses(0)
	// The provider logs an instance's end only after its process has gone.
	r.await("the last end to be logged", func() bool { return strings.Count(r.provider.Logs(), "msg=Terminated") >= 5 })
	assert.Equal(t, 5, strings.Count(r.provider.Logs(), "deleted=true"), "no agent ended by itself:\n%s", r.provider.Logs())
}

func TestAnInstanceOutlivesTheProviderAndNotItsProcess(t *testing.T) {
	r := newRig(t, "echo hello; "+idle)
	r.start("--agent-config", "token")
	created := r.create("u")
	assert.Equal(t, "local://"+created.ID, created.ProviderID)
	r.await("the log", func() bool { return r.read("u", "agent.log") == "hello\n" })
	started := fmt.Sprintf("--credential %s --proc %s --config %s\n", r.path("u", "credential.json"), r.path("u", "proc"), filepath.Join(r.root, "token"))
	info, err := os.Stat(r.path("u", "credential.json"))
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())

	require.NoError(t, r.provider.Terminate(patience))
	r.start()
	r.provider.Kill()
	r.start()
	assert.Equal(t, created, r.create("u"))

	require.NoError(t, syscall.Kill(r.pid("u"), syscall.SIGKILL))
	r.awaitState("u", providerapi.StateTerminated)
	assert.NoFileExists(t, r.path("u", "credential.json"))
	r.provider.Kill()
	r.start()
	assert.Equal(t, providerapi.StateTerminated, r.create("u").State)
	assert.Equal(t, started, r.read("u", "starts"))

	r.provider.Kill()
	r.backdate("u", "terminatedAt")
	r.start()
	_, err = r.client.Get(t.Context(), cluster, "u")
	assert.Equal(t, providerapi.CodeNotFound, providerapi.CodeOf(err))
	assert.NoDirExists(t, r.path("u", ""))
}

func TestKillingTheProviderDuringCreateNeitherLeaksNorDuplicates(t *testing.T) {
	r := newRig(t, idle)
	var uids []string
	// Each file's appearance is one step of a create. The kill comes as soon after it as can be.
	for range 6 {
		for _, step := range []string{"proc", "credential.json", "instance.json", "agent.log", "process.json", "pid"} {
			uid := fmt.Sprint("u", len(uids))
			uids = append(uids, uid)
			r.start()
			var call sync.WaitGroup
			call.Go(func() { _, _ = r.client.Create(t.Context(), cluster, request(uid)) })
			for deadline := time.Now().Add(patience); ; {
				if _, err := os.Stat(r.path(uid, step)); err == nil {
					break
				}
				require.True(t, time.Now().Before(deadline), "%s never appeared", step)
			}
			r.provider.Kill()
			call.Wait()
		}
	}
	r.start()
	listed, err := providerapi.ListAll(t.Context(), r.client, cluster)
	require.NoError(t, err)
	r.awaitProcesses(len(listed))

	for _, uid := range uids {
		assert.Equal(t, providerapi.StateRunning, r.create(uid).State)
		r.await("the agent", func() bool { return r.read(uid, "starts") != "" })
		r.delete(uid)
	}
	r.awaitProcesses(0)
	for _, uid := range uids {
		assert.Equal(t, 1, strings.Count(r.read(uid, "starts"), "\n"), uid)
	}
}

func TestAStubbornAgentIsKilledOnTimeWithItsChildren(t *testing.T) {
	r := newRig(t, "trap '' TERM; setsid sleep 600 & echo ready; "+idle)
	r.start()
	r.create("u")
	r.await("the trap", func() bool { return r.read("u", "agent.log") != "" })
	r.awaitProcesses(2)
	assert.Equal(t, providerapi.StateTerminating, r.delete("u"))
	r.provider.Kill()
	r.backdate("u", "deletedAt")
	r.start()
	r.awaitProcesses(0)
	r.awaitState("u", providerapi.StateTerminated)
}

func TestAProcessWithTheSamePIDIsNotTheInstance(t *testing.T) {
	r := newRig(t, idle)
	r.start()
	for uid, field := range map[string]string{"reused": `"start":`, "rebooted": `"boot":"`} {
		r.create(uid)
		r.provider.Kill()
		claim := strings.Replace(r.read(uid, "process.json"), field, field+"1", 1)
		require.NoError(t, os.WriteFile(r.path(uid, "process.json"), []byte(claim), 0o600))
		record := regexp.MustCompile(`"id":"\w+"`).ReplaceAllString(r.read(uid, "instance.json"), `"id":"earlier"`)
		require.NoError(t, os.WriteFile(r.path(uid, "instance.json"), []byte(record), 0o600))
		r.start()
		assert.Equal(t, providerapi.StateTerminated, r.delete(uid))
	}
	r.awaitProcesses(2)
}

func TestAnInstanceDeletedBeforeItStartedNeverStarts(t *testing.T) {
	r := newRig(t, idle)
	require.NoError(t, os.MkdirAll(r.path("u", ""), 0o700))
	require.NoError(t, os.WriteFile(r.path("u", "instance.json"), []byte(`{"id":"i","machine":{"uid":"u"}}`), 0o600))
	r.backdate("u", "deletedAt")
	r.start()
	assert.Equal(t, providerapi.StateTerminated, r.create("u").State)
	assert.NoFileExists(t, r.path("u", "agent.log"))
}

func TestOnlyLiveInstancesCountAgainstTheLimit(t *testing.T) {
	r := newRig(t, idle)
	r.start("--max-instances", "1")
	r.create("a")
	r.create("a")
	_, err := r.client.Create(t.Context(), cluster, request("b"))
	assert.Equal(t, providerapi.CodeNoCapacity, providerapi.CodeOf(err))
	r.delete("a")
	r.awaitState("a", providerapi.StateTerminated)
	assert.Equal(t, providerapi.StateRunning, r.create("b").State)
}

func TestMistakesAreExplained(t *testing.T) {
	r := newRig(t, idle)
	refused := func(want string, args ...string) {
		p := r.run(append(args, "--listen", "127.0.0.1:0")...)
		assert.Error(t, p.Wait())
		assert.Contains(t, p.Logs(), want)
	}
	r.start()
	refused("another provider may be using")
	refused("--agent-config: open", "--agent-config", "missing")
	refused("at least 1", "--max-instances", "0")

	require.NoError(t, os.Remove(filepath.Join(r.root, "holdfast-agent")))
	refused("put holdfast-agent on PATH")
	_, err := r.client.Create(t.Context(), cluster, request("u"))
	assert.ErrorContains(t, err, "holdfast-agent: no such file")
	r.awaitState("u", providerapi.StateTerminated)
}
