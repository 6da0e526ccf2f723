package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
)

const configDir = "../../config"

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	valid, err := json.Marshal(agentapi.Credential{
		Server: "https://127.0.0.1:1", Token: "t", MachineUID: "u",
		Machine: agentapi.Name{Namespace: "a", Name: "b"}, ServiceAccount: agentapi.Name{Namespace: "a", Name: "b"},
	})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path("credential.json"), valid, 0o600))
	require.NoError(t, os.WriteFile(path("bad.yaml"), []byte("idleTimeout: 5"), 0o600))
	credential := "--credential=" + path("credential.json")
	for want, args := range map[string][]string{
		"--credential is required":      nil,
		`unexpected argument "run"`:     {"run"},
		"not defined: -verbose":         {"--verbose"},
		"none.json: no such file":       {"--credential", path("none.json")},
		"bad.yaml: line 1: idleTimeout": {credential, "--config", path("bad.yaml")},
		"cannot look for logins":        {credential, "--proc", path("none")},
	} {
		var stderr strings.Builder
		assert.Equal(t, badInput, run(t.Context(), args, &stderr), want)
		assert.Contains(t, stderr.String(), want)
	}
}

func TestTheAgentLinksNothingOfKubernetes(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.Contains(t, string(imports), "internal/agent/agentapi")
	assert.NotContains(t, string(imports), "k8s.io")
}

func TestTheUnitDoesNotRestartAnAgentWhoseMachineIsGone(t *testing.T) {
	unit, err := os.ReadFile(filepath.Join(configDir, "agent", "holdfast-agent.service"))
	require.NoError(t, err)
	assert.Contains(t, string(unit), fmt.Sprintf("\nRestartPreventExitStatus=%d\n", machineGone))
}

// `make e2e-vm` shows the effect of each under systemd.
func TestTheUnitKeepsTheAgentReporting(t *testing.T) {
	unit, err := os.ReadFile(filepath.Join(configDir, "agent", "holdfast-agent.service"))
	require.NoError(t, err)
	assert.Subset(t, strings.Split(string(unit), "\n"), []string{
		"Restart=always", "KillMode=mixed", "OOMPolicy=continue", fmt.Sprint("SuccessExitStatus=", machineGone),
	})
}

func TestThePolicyReservesExactlyTheOperatorsConditions(t *testing.T) {
	policy, err := os.ReadFile(filepath.Join(configDir, "admission", "agent_policy.yaml"))
	require.NoError(t, err)
	assert.Contains(t, string(policy), `"['`+strings.ToLower(strings.Join(agentapi.OperatorConditions, "', '"))+`']"`)
}
