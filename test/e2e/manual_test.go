//go:build e2e

package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/manual"
)

// This file runs what the pages say to do with a real kubelet. test/contract/docs runs the rest.

// kubectlArgs returns what follows kubectl in a command that has no quotes.
func kubectlArgs(command string) []string {
	_, args, _ := strings.Cut(command, "kubectl ")
	return strings.Fields(args)
}

func TestReadmesRolloutGoesAroundTheLogin(t *testing.T) {
	s := newSandbox(t)
	s.applySample("devbox.yaml")
	s.waitPods("devbox", 3)

	shell := session{s.start(kubectlArgs(manual.Command(t, "README.md", "kubectl exec"))...)}
	shell.expect("$ ", 1)
	shell.typeLine(`echo "$(hostname)" is$((6 * 7))`)
	shell.expect(" is42", 1)
	pod := s.waitReady(regexp.MustCompile(`(devbox-[\w-]+) is42`).FindStringSubmatch(shell.output.String())[1])
	s.waitHeld(pod)

	s.kubectl(kubectlArgs(manual.Command(t, "README.md", "kubectl rollout restart"))...)
	s.waitRolledAround("devbox", pod)
	shell.expect("rollout of deployment/devbox", 1)

	shell.logout()
	s.waitRolloutEnds("devbox", pod)
}

func TestLogCommandsShowTheOperatorsLog(t *testing.T) {
	t.Parallel()
	for _, command := range []string{
		manual.Command(t, "docs/guides/troubleshooting.md", "kubectl -n holdfast-system logs"),
		manual.Command(t, "docs/dev/development.md", "test/rig/cluster/cluster.sh run kubectl"), // run.sh starts this test the same way
	} {
		out, err := target.kubectl(t.Context(), kubectlArgs(command)...)
		require.NoError(t, err)
		assert.Contains(t, out, `"level":`, command)
	}
}

func TestLoginHoldsThePod(t *testing.T) {
	s := newSandbox(t)
	pod := s.startPod("busy")

	shell := s.login(pod) // kubectl exec -it, on a pseudo-terminal
	s.waitHeld(pod)
	s.requireEvictionRefused(pod)

	shell.logout()
	s.waitFree(pod)
}
