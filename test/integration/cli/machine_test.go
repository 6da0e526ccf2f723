package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// It is not parallel, since doctor in another test would see the Machine.
func TestCredentialRunsAnAgentAndWhyExplainsItsTermination(t *testing.T) {
	s := newSpace(t, "unmanaged")
	s.kubectl("apply", "-f", "../../../config/samples/machines/unmanaged.yaml")
	printed := s.ok("machine", "credential", "build-box")
	s.await("holdfast machine credential build-box -n unmanaged", "why", "machine/build-box")
	other := decode[agentapi.Credential](t, s.ok("machine", "credential", "machine/build-box", "--agent-server", "https://api.example.com"))
	assert.Equal(t, "https://api.example.com", other.Server)
	assert.Contains(t, s.fails("machine", "credential", "build-box", "--agent-server", "http://api.example.com"), "not an https URL")
	assert.Contains(t, s.fails("machine", "credential", "build-box", "--as=tenant"), "forbidden")
	assert.Contains(t, s.fails("machine", "credential", "nothing"), "not found")

	file := filepath.Join(t.TempDir(), "credential.json")
	require.NoError(t, os.WriteFile(file, []byte(printed), 0o600))
	program, err := binaries.Build(t.Context(), "holdfast-agent")
	require.NoError(t, err)
	agent, err := process.Start(exec.Command(program, "--credential", file, "--proc", t.TempDir()))
	require.NoError(t, err)
	t.Cleanup(agent.Kill)
	s.await("machine/build-box is Running and ready.", "why", "machine/build-box")
	assert.Regexp(t, `build-box +Running +Healthy +false`, s.ok("status"))

	require.NoError(t, cluster.Apply(t.Context(), fmt.Sprintf(
		"apiVersion: v1\nkind: Node\nmetadata: {name: box, labels: {holdfast.node-restriction.kubernetes.io/machine-uid: %s}}", other.MachineUID)))
	s.await("Machine unmanaged/build-box claims it", "why", "node/box")

	agent.Kill()
	s.kubectl("delete", "machine", "build-box", "--wait=false")
	s.await("Released WaitingForAgent", "status", "machine/build-box", "-o", "jsonpath={.stage} {.reason}")
	assert.Regexp(t, `(?s)stage 1 of 4.*has not acknowledged.*Deadline: .*\(in (59|60)m\)`, s.ok("why", "machine/build-box"))
	command := s.ok("why", "machine/build-box", "-o", "jsonpath={.blockers[0].next[0].command}")
	s.kubectl(strings.Fields(strings.ReplaceAll(command, "'", ""))[1:]...)
	s.kubectl("wait", "--for=delete", "machine/build-box", "node/box", "--timeout", patience.String())
}

// It is not parallel, since every namespace's status shows the Provider.
func TestWhyLeadsFromASetToItsProvider(t *testing.T) {
	s := newSpace(t, "fleet")
	provider := fakeprovider.New()
	t.Cleanup(provider.Close)
	t.Cleanup(func() {
		_, err := cluster.Kubectl(context.Background(), "delete", "machinesets,providers", "--all", "-n", s.name, "--timeout", patience.String())
		require.NoError(t, err)
	})
	s.kubectl("apply", "-f", "../../../config/samples/machines/machineset.yaml")
	s.await("NoSuchProvider NoSuchProvider NoSuchProvider", "why", "machineset/proxies", "-o", "jsonpath={.blockers[*].reason}")
	machine := strings.Fields(s.ok("status", "machines", "-o", "name"))[0]
	assert.Contains(t, s.fails("machine", "credential", machine), "gets its credential from Provider local")

	require.NoError(t, cluster.Apply(t.Context(), fmt.Sprintf(`
apiVersion: holdfast.dev/v1alpha1
kind: Provider
metadata: {name: local}
spec: {url: %q, tokenSecretRef: {name: local, key: token}, allowedNamespaces: [fleet]}
`, provider.URL)))
	s.await("holdfast why provider/local", "why", machine)
	s.await("kubectl describe secret/local -n holdfast-system", "why", "provider/local")
	out, _, _ := s.run("doctor")
	assert.Contains(t, out, "error: provider/local: ProviderUnusable")

	_, err := cluster.Kubectl(t.Context(), "-n", "holdfast-system", "create", "secret", "generic", "local", "--from-literal=token="+provider.Token)
	require.NoError(t, err)
	s.kubectl("patch", "provider", "local", "--type=merge", "-p", `{"spec": {"maxOrphans": 1}}`) // An edit is tried at once.
	s.await("Nothing blocks provider/local. It has 3 Machines", "why", "provider/local")
	s.await("WaitingForAgent WaitingForAgent WaitingForAgent", "status", "machines", "-o", "jsonpath={.items[*].reason}")
	assert.Regexp(t, `(?s)machineset/proxies +MachinesNotReady +0/3 +3 +0\n.*\nprovider/local +Ready +3 `, s.ok("status"))

	s.kubectl("delete", "provider", "local", "--wait=false")
	s.await("cannot be deleted while Machines use it", "why", "provider/local")
}
