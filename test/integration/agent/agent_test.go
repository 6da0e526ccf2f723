package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// host is the folder of one agent, which sees only the processes linked into it.
type host struct {
	t   *testing.T
	dir string
}

func newHost(t *testing.T, credential agentapi.Credential) host {
	h := host{t, t.TempDir()}
	data, err := json.Marshal(credential)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(h.path("credential.json"), data, 0o644))
	require.NoError(t, os.Mkdir(h.path("proc"), 0o700))
	return h
}

func (h host) path(name string) string { return filepath.Join(h.dir, name) }

func (h host) start(config string) *process.Process {
	binary, err := binaries.Build(h.t.Context(), "holdfast-agent")
	require.NoError(h.t, err)
	require.NoError(h.t, os.WriteFile(h.path("agent.yaml"), []byte(config), 0o600))
	cmd := exec.Command(binary, "--credential", "credential.json", "--config", "agent.yaml", "--proc", "proc")
	cmd.Dir = h.dir
	p, err := process.Start(cmd)
	require.NoError(h.t, err)
	h.t.Cleanup(func() {
		if p.Kill(); h.t.Failed() {
			h.t.Log(p.Logs())
		}
	})
	return p
}

// login returns what a new terminal shows, and a way to log out of it.
func (h host) login() (screen *process.Log, logout func()) {
	cmd := exec.Command("cat")
	terminal, err := pty.Start(cmd)
	require.NoError(h.t, err)
	screen = &process.Log{}
	go func() { _, _ = terminal.WriteTo(screen) }()
	logout = func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), terminal.Close() }
	h.t.Cleanup(logout)
	pid := strconv.Itoa(cmd.Process.Pid)
	require.NoError(h.t, os.Symlink("/proc/"+pid, h.path("proc/"+pid)))
	return screen, logout
}

// await reads m until a condition has that reason, and returns the condition.
func await(t *testing.T, m *v1alpha1.Machine, kind, reason string) v1alpha1.MachineCondition {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var live v1alpha1.Machine
		require.NoError(c, admin.Get(t.Context(), client.ObjectKeyFromObject(m), &live))
		*m = live
		require.NotNil(c, m.Condition(kind), kind)
		assert.Equal(c, reason, m.Condition(kind).Reason)
	})
	return *m.Condition(kind)
}

func awaitHeartbeats(t *testing.T, m *v1alpha1.Machine, n int) {
	t.Helper()
	seen := map[v1alpha1.Timestamp]bool{}
	eventually(t, func(c *assert.CollectT) {
		var live v1alpha1.Machine
		require.NoError(c, admin.Get(t.Context(), client.ObjectKeyFromObject(m), &live))
		*m = live
		require.True(c, m.Is(agentapi.ConditionAgentReady))
		seen[m.Condition(agentapi.ConditionAgentReady).LastHeartbeatTime] = true
		assert.Greater(c, len(seen), n)
	})
}

func requireGone(t *testing.T, p *process.Process) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.True(c, p.Exited()) })
	exit, ok := errors.AsType[*exec.ExitError](p.Wait())
	require.True(t, ok)
	require.Equal(t, 3, exit.ExitCode(), "the exit status for a Machine that is gone")
}

func TestAnAgentServesItsMachineFromFirstHeartbeatToDeletion(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	m, credential := newMachine(t, "default", "life")
	require.NoError(t, admin.Patch(ctx, m, merge(`{"metadata":{"finalizers":["example.com/test"]}}`)))
	require.NoError(t, admin.Status().Patch(ctx, m, merge(`{"status":{"phase":"Pending","conditions":[{"type":"Ready","status":"False","reason":"Waiting"}]}}`)))
	ready := *m.Condition(agentapi.ConditionReady)
	h := newHost(t, credential)
	const drain = "drain: {command: [sh, -c, 'echo ran >> drains']}\n"

	p := h.start(drain + "checks: [{name: Extra, command: ['true']}]")
	await(t, m, "Extra", "CheckPassed")
	await(t, m, agentapi.ConditionHeld, "Idle")
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, p.Logs(), "Renewed the token") })
	stored, err := os.ReadFile(h.path("credential.json"))
	require.NoError(t, err)
	assert.NotContains(t, string(stored), credential.Token)
	info, err := os.Stat(h.path("credential.json"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	require.NoError(t, p.Terminate(patience))

	p = h.start(drain)
	screen, logout := h.login()
	assert.Regexp(t, `on pts/\d+ \(cat\)`, await(t, m, agentapi.ConditionHeld, "InUse").Message)
	assert.Nil(t, m.Condition("Extra"), "a check that is no longer configured")

	require.NoError(t, admin.Delete(ctx, m))
	await(t, m, agentapi.ConditionAgentDrained, "WaitingForHolds")
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, screen.String(), "this machine is being terminated") })
	assert.NoFileExists(t, h.path("drains"))
	logout()
	assert.Equal(t, metav1.ConditionTrue, await(t, m, agentapi.ConditionAgentDrained, "Drained").Status)

	p.Kill()
	p = h.start(drain)
	awaitHeartbeats(t, m, 3)
	assert.True(t, m.Is(agentapi.ConditionAgentDrained))
	drains, err := os.ReadFile(h.path("drains"))
	require.NoError(t, err)
	assert.Equal(t, "ran\n", string(drains))
	assert.Equal(t, &ready, m.Condition(agentapi.ConditionReady))
	assert.Equal(t, v1alpha1.PhasePending, m.Status.Phase)

	require.NoError(t, admin.Patch(ctx, m, merge(`{"metadata":{"finalizers":null}}`)))
	requireGone(t, p)
}

func TestAnAgentWaitsForItsRoleAndLeavesAReplacementAlone(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	m, credential := newMachine(t, "default", "replaced")
	require.NoError(t, admin.Delete(ctx, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: credential.ServiceAccount.Name}}))
	h := newHost(t, credential)
	p := h.start("")
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, p.Logs(), "HTTP 403") })
	require.NoError(t, accounts.Ensure(ctx, m))
	awaitHeartbeats(t, m, 1)

	p.Kill()
	require.NoError(t, admin.Delete(ctx, m))
	replacement, _ := newMachine(t, m.Namespace, m.Name)
	requireGone(t, h.start(""))
	require.NoError(t, admin.Get(ctx, client.ObjectKeyFromObject(m), replacement))
	assert.Empty(t, replacement.Status.Conditions)
}

func TestPollsAndOtherWritersCauseNoFailures(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	m, credential := newMachine(t, "default", "polled")
	require.NoError(t, admin.Patch(ctx, m, merge(`{"metadata":{"finalizers":["example.com/test"]},"spec":{"health":{"staleAfter":"1h"}}}`)))
	p := newHost(t, credential).start("pollInterval: 100ms")
	await(t, m, agentapi.ConditionHeld, "Idle")
	require.NoError(t, admin.Delete(ctx, m))
	await(t, m, agentapi.ConditionAgentDrained, "NoDrainCommand")
	require.NoError(t, p.Terminate(patience))
	assert.NotRegexp(t, `Cannot report.*HTTP (40[049]|422|500)`, p.Logs())
}

// The API server ignores a wrong UID in a status apply, so the agent relies on the resource version
// to keep its writes off a replacement.
func TestTheAPIServerRefusesAnApplyWithAnOldVersion(t *testing.T) {
	t.Parallel()
	old, _ := newMachine(t, "default", "versioned")
	require.NoError(t, admin.Delete(t.Context(), old))
	m, _ := newMachine(t, old.Namespace, old.Name)
	body := fmt.Appendf(nil, `{"apiVersion":"holdfast.dev/v1alpha1","kind":"Machine","metadata":{"name":%q,"uid":%q,"resourceVersion":%q},
		"status":{"conditions":[{"type":"AgentReady","status":"True"}]}}`, old.Name, old.UID, old.ResourceVersion)
	err := admin.Status().Patch(t.Context(), m, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner("test"))
	assert.True(t, apierrors.IsConflict(err), "%v", err)
}
