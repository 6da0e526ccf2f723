package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
)

const tunnelPolicy = `
apiVersion: holdfast.dev/v1alpha1
kind: HeartbeatPolicy
metadata: {name: tunnels}
spec:
  target: {apiVersion: example.com/v1, kind: Tunnel}
  heartbeat: {field: .status.lastSynced}
  staleAfter: 3s
  deletionGracePeriod: 1s
  action: Delete
`

func heartbeatChapter(s *scene) []step {
	live := []string{"edge-1", "edge-2", "edge-3"}
	var tunnels strings.Builder
	for _, name := range append([]string{"edge-4"}, live...) {
		fmt.Fprintf(&tunnels, "---\napiVersion: example.com/v1\nkind: Tunnel\nmetadata: {name: %s}\nstatus: {lastSynced: %q}\n", name, time.Now().Format(time.RFC3339))
	}
	return []step{
		s.installTunnels,
		s.apply("4 Tunnels. The agent of edge-4 is dead", tunnels.String()),
		s.apply("HeartbeatPolicy tunnels: stale after 3s, deleted 1s later", tunnelPolicy),
		s.whileBeating(live, s.awaitEvent("edge-4", "MarkedForDeletion")),
		s.whileBeating(live, s.awaitClusterEvent("tunnels", "Reaped")),
		func(context.Context) error { s.say("The network fails: every agent falls silent"); return nil },
		s.awaitField("heartbeatpolicy/tunnels", "{.status.marked}", "3", "All 3 are marked"),
		s.keepsTunnels(len(live), 4*time.Second),
		s.kubectl("get", "heartbeatpolicy"),
		s.whileBeating(live, s.awaitField("heartbeatpolicy/tunnels", "{.status.healthy} {.status.marked}", "3 0", "The agents are back, and the marks are gone")),
		s.kubectl("delete", "heartbeatpolicy", "tunnels"),
	}
}

func (s *scene) installTunnels(ctx context.Context) error {
	root, err := binaries.Root(ctx)
	if err != nil {
		return err
	}
	if _, err := s.cluster.Kubectl(ctx, "apply", "-f", filepath.Join(root, "config", "samples", "heartbeat", "tunnel-crd.yaml")); err != nil {
		return err
	}
	return s.await("the kind Tunnel", func(ctx context.Context) (string, error) {
		_, err := s.cluster.Kubectl(ctx, "get", "tunnels")
		return "Installed the kind Tunnel, and the operator's access to it", err
	})(ctx)
}

// whileBeating sends the named Tunnels' heartbeats for as long as inner takes.
func (s *scene) whileBeating(names []string, inner step) step {
	return func(ctx context.Context) error {
		done := make(chan error, 1)
		go func() { done <- inner(ctx) }()
		for ticks := time.Tick(500 * time.Millisecond); ; {
			for _, name := range names {
				// An agent just tries again, and inner notices if that never works.
				s.cluster.Clientset.Discovery().RESTClient().Patch(types.MergePatchType).
					AbsPath("/apis/example.com/v1/namespaces", s.namespace, "tunnels", name).
					Body(fmt.Appendf(nil, `{"status": {"lastSynced": %q}}`, time.Now().Format(time.RFC3339Nano))).Do(ctx)
			}
			select {
			case err := <-done:
				return err
			case <-ticks:
			}
		}
	}
}

func (s *scene) keepsTunnels(want int, wait time.Duration) step {
	return func(ctx context.Context) error {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
		names, err := s.cluster.Kubectl(ctx, "get", "tunnels", "--namespace", s.namespace, "-o", "name")
		if err != nil {
			return err
		}
		if left := len(strings.Fields(names)); left != want {
			return fmt.Errorf("%d of %d Tunnels are left", left, want)
		}
		s.say("%s later the grace period is long over, and nothing was deleted: the breaker is open", wait)
		return nil
	}
}
