//go:build e2e && vm

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/manual"
)

const (
	guestMachine = "machine/build-box"
	agentGuide   = "docs/guides/agent.md"
)

// installAgent makes the guest a Machine, by the guide's own commands. Empty settings mean the shipped sample.
// Its tests are exclusive, since a terminal in any pod on the guest holds the Machine.
func (s *sandbox) installAgent(settings string) {
	s.t.Helper()
	s.onGuestAtEnd(`journalctl --unit holdfast-agent --lines 60; systemctl disable --now holdfast-agent
		rm -rf checkout /etc/systemd/system/holdfast-agent.* /var/lib/holdfast-agent`)
	s.kubectl("apply", "-f", filepath.Join(machineSamples, "unmanaged.yaml"))
	server := s.kubectl("config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}")
	var credential string
	s.eventually("the Machine has a credential", func(c *assert.CollectT) {
		credential = s.holdfast(c, "machine", "credential", "build-box", "-n", s.namespace, "--agent-server", server)
	})
	s.writeOnGuest("checkout/credential.json", strings.NewReader(credential))

	binary, err := binaries.Build(s.t.Context(), "holdfast-agent")
	require.NoError(s.t, err)
	for path, source := range map[string]string{
		"bin/holdfast-agent":                  binary,
		"config/agent/agent.yaml":             filepath.Join(repoRoot, "config", "agent", "agent.yaml"),
		"config/agent/holdfast-agent.service": filepath.Join(repoRoot, "config", "agent", "holdfast-agent.service"),
	} {
		content, err := os.ReadFile(source)
		require.NoError(s.t, err)
		s.writeOnGuest("checkout/"+path, bytes.NewReader(content))
	}
	if settings != "" {
		s.writeOnGuest("checkout/config/agent/agent.yaml", strings.NewReader(settings))
	}

	samples, err := manual.Parse(agentGuide, manual.Pages(s.t)[agentGuide])
	require.NoError(s.t, err)
	script := []string{"cd checkout"}
	for _, sample := range samples {
		if strings.HasPrefix(sample.Text, "sudo ") {
			script = append(script, sample.Text)
		}
	}
	s.onGuest(strings.Join(script, "\n"))
	s.waitMachine("AgentReady", "True Running")
}

// waitMachine waits until a condition's status, reason and message, joined by spaces, start with a regular expression.
func (s *sandbox) waitMachine(condition, want string) {
	s.t.Helper()
	s.waitPrints("^"+want, "get", guestMachine, "-o",
		fmt.Sprintf(`jsonpath={range .status.conditions[?(@.type==%q)]}{.status} {.reason} {.message}{end}`, condition))
}

// agentUnit is a script that prints one of the unit's properties.
func agentUnit(property string) string {
	return "systemctl show holdfast-agent --value --property=" + property
}

func TestAgentUnderSystemdWaitsForALoginThenDrainsAndEnds(t *testing.T) {
	s := newExclusiveSandbox(t)
	s.onGuest("id dev || { useradd --create-home --password '*' dev; cp -r .ssh ~dev; chown -R dev ~dev; }")
	// The service that the sample's checks and drain command name.
	s.onGuest("systemd-run --unit=proxy --property=RuntimeDirectory=proxy sh -c 'touch /run/proxy/leader; exec sleep infinity'")
	s.onGuestAtEnd("! systemctl --quiet is-active proxy || systemctl stop proxy")
	s.installAgent("")
	s.waitMachine("SSHReady", "True")
	s.waitMachine("ActiveLeader", "True")
	s.waitMachine("ProxyReady", "False")
	assert.Regexp(t, `ttyS0 +agetty`, s.onGuest("ps -e -o tty,comm"), "a getty is waiting, and must not hold the Machine")
	s.waitMachine("Held", "False")

	s.onGuest("systemctl kill --signal=KILL holdfast-agent")
	s.waitGuestPrints(`^1\nactive$`, agentUnit("NRestarts")+";"+agentUnit("ActiveState"))

	command := session{s.startCommand(sshToGuest(t.Context(), "read x", "-l", "dev", "-T"))}
	s.waitMachine("Held", "True InUse dev over ssh")
	command.typeLine("")
	command.wait()
	s.waitMachine("Held", "False")

	shell := session{s.startCommand(sshToGuest(t.Context(), "", "-l", "dev", "-t"))}
	shell.expect("$ ", 1)
	shell.typeLine("cat /proc/self/cgroup")
	shell.expect("/user.slice/", 1) // It is a session of logind's.
	s.waitMachine("Held", `True InUse dev on pts/\d+ \(\w+\)$`)

	s.kubectl("delete", guestMachine, "--wait=false")
	shell.expect("this machine is being terminated", 1)
	s.waitMachine("AgentDrained", "False WaitingForHolds")
	require.Equal(t, "active", s.onGuest("systemctl is-active proxy"))

	shell.logout()
	s.waitPrints(`^$`, "get", "machines", "-o", "name")
	assert.Equal(t, "inactive", s.onGuest("systemctl show proxy --value --property=ActiveState"))
	// A unit that is about to restart is activating, and one that counts the status as an error has failed.
	s.waitGuestPrints(`^3\ninactive$`, agentUnit("ExecMainStatus")+";"+agentUnit("ActiveState"))
}

func TestDrainThatSystemdInterruptsRunsAgain(t *testing.T) {
	s := newExclusiveSandbox(t)
	s.onGuestAtEnd("rm -f /run/drains /run/drained")
	s.installAgent(`{work: none, drain: {command: [sh, -c, "echo run >>/run/drains; until [ -e /run/drained ]; do sleep 1; done"]}}`)
	s.kubectl("delete", guestMachine, "--wait=false")
	s.waitGuestPrints(`^run$`, "cat /run/drains")

	s.onGuest("systemctl stop holdfast-agent")
	assert.Equal(t, "success", s.onGuest(agentUnit("Result")))
	s.waitMachine("AgentDrained", "False Draining")

	s.onGuest("systemctl start holdfast-agent")
	s.waitGuestPrints(`^run\nrun$`, "cat /run/drains")
	s.onGuest("touch /run/drained")
	s.waitPrints(`^$`, "get", "machines", "-o", "name")
}

func TestCheckThatRunsOutOfMemoryLeavesTheAgentRunning(t *testing.T) {
	s := newExclusiveSandbox(t)
	s.writeOnGuest("/etc/systemd/system/holdfast-agent.service.d/memory.conf", strings.NewReader("[Service]\nMemoryMax=64M\n"))
	s.installAgent(`{work: none, checks: [
		{name: Greedy, command: [dd, if=/dev/zero, of=/dev/null, bs=128M, count=1], interval: 1h, timeout: 1h, failureThreshold: 1}]}`)
	s.waitMachine("Greedy", "False CheckFailed .*killed")
	assert.Equal(t, "0\nactive", s.onGuest(agentUnit("NRestarts")+";"+agentUnit("ActiveState")))

	s.kubectl("delete", guestMachine)
}
