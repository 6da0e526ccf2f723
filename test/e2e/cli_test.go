//go:build e2e

package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
)

func TestCommandLineExplainsAndReleasesAHold(t *testing.T) {
	const user = "ann@example.com"
	s := newSandbox(t).under(nodeTracker)
	binary, err := binaries.Build(t.Context(), "holdfast")
	require.NoError(t, err)
	holdfast := func(c require.TestingT, args ...string) string {
		args = append(args, "--kubeconfig", target.kubeconfig, "--context", target.context, "-n", s.namespace)
		out, err := exec.CommandContext(t.Context(), binary, args...).CombinedOutput()
		require.NoError(c, err, "holdfast %v: %s", args, out)
		return string(out)
	}
	pod := s.startPod("notebook")
	s.waitFree(pod)
	s.loginAs(pod, user)
	s.waitHeld(pod)

	s.eventually("status names the user", func(c *assert.CollectT) {
		require.Regexp(c, pod.Name+" .*"+user, holdfast(c, "status"))
	})
	for _, subject := range []string{"pod/" + pod.Name, "node/" + pod.Spec.NodeName} {
		why := holdfast(t, "why", subject)
		for _, part := range []string{pod.Name, user, "release"} {
			assert.Contains(t, why, part, "why %s", subject)
		}
	}
	t.Log(holdfast(t, "doctor")) // whose exit status is 1 if it finds an error

	holdfast(t, "release", "pod/"+pod.Name)
	s.waitFree(pod)
	require.NoError(t, s.tryEviction(pod))
}
