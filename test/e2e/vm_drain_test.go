//go:build e2e && vm

package e2e

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDrainMovesAPodToTheOtherNodeAndBack(t *testing.T) {
	for _, tracker := range trackers {
		t.Run(string(tracker), func(t *testing.T) {
			s := newExclusiveSandbox(t).under(tracker)
			s.cleanup(func(ctx context.Context) error { return target.scheduleOnlyOn(ctx, guestNode, hostNode) })
			s.create(s.newDeployment("mover", 1))
			pod := &s.waitPods("mover", 1)[0]
			require.Equal(t, guestNode, pod.Spec.NodeName)

			for _, destination := range []string{hostNode, guestNode} {
				s.kubectl("uncordon", destination)
				shell := s.login(pod)
				s.waitHeld(pod)

				drain := s.drain(pod)
				shell.expect("a drain of node "+pod.Spec.NodeName, 1)
				drain.expect(evictionWebhook, 2)
				s.requireUntouched(pod)

				shell.logout()
				drain.wait()
				pod = &s.waitPods("mover", 1)[0]
				require.Equal(t, destination, pod.Spec.NodeName)
				s.waitFree(pod)
			}
		})
	}
}
