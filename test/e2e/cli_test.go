//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCommandLineExplainsAndReleasesAHold(t *testing.T) {
	const user = "ann@example.com"
	s := newSandbox(t).under(nodeTracker)
	pod := s.startPod("notebook")
	s.waitFree(pod)
	s.loginAs(pod, user)
	s.waitHeld(pod)

	s.eventually("status names the user", func(c *assert.CollectT) {
		require.Regexp(c, pod.Name+" .*"+user, s.holdfast(c, "status", "-n", s.namespace))
	})
	for _, subject := range []string{"pod/" + pod.Name, "node/" + pod.Spec.NodeName} {
		why := s.holdfast(t, "why", subject, "-n", s.namespace)
		for _, part := range []string{pod.Name, user, "release"} {
			assert.Contains(t, why, part, "why %s", subject)
		}
	}
	t.Log(s.holdfast(t, "doctor", "-n", s.namespace)) // It exits with 1 if it finds an error.

	s.holdfast(t, "release", "pod/"+pod.Name, "-n", s.namespace)
	s.waitFree(pod)
	require.NoError(t, s.tryEviction(pod))
}
