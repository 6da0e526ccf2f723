//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// It follows the example in docs/guides/heartbeats.md.
func TestHeartbeatSamplesReapATunnelAndWatchTheNodes(t *testing.T) {
	s := newSandbox(t)
	sample := func(name string) {
		file := filepath.Join(repoRoot, "config", "samples", "heartbeat", name)
		s.kubectl("apply", "-f", file)
		s.cleanup(func(ctx context.Context) error {
			_, err := target.kubectl(ctx, "delete", "--ignore-not-found", "-f", file)
			return err
		})
	}
	prints := func(want string, args ...string) {
		s.eventually(fmt.Sprintf("kubectl %v prints %q", args, want), func(c *assert.CollectT) {
			out, err := target.kubectl(t.Context(), append(args, "-n", s.namespace)...)
			require.NoError(c, err)
			require.Regexp(c, want, out)
		})
	}
	sample("tunnel-crd.yaml")
	sample("tunnel-policy.yaml")
	sample("nodes.yaml")
	s.cleanup(func(ctx context.Context) error {
		// Before their ClusterRoles, which they need to clear their marks.
		_, err := target.kubectl(ctx, "delete", "hbp", "tunnels", "nodes")
		return err
	})
	prints(`^$`, "get", "tunnels", "-o", "name")
	require.NoError(t, target.applyText(t.Context(),
		"apiVersion: example.com/v1\nkind: Tunnel\nmetadata: {name: edge-7}\nstatus: {lastSynced: \"2030-01-01T00:00:00Z\"}\n", "-n", s.namespace))
	prints(`^1$`, "get", "hbp", "tunnels", "-o", "jsonpath={.status.healthy}")

	s.kubectl("patch", "hbp", "tunnels", "--type=merge", "-p", `{"spec": {"staleAfter": "2s", "deletionGracePeriod": "2s"}}`)
	prints(`^\s*$`, "get", "tunnels", "-o", "name")
	prints(`lastSynced has stopped`, "get", "events", "--field-selector", "reason=MarkedForDeletion")
	prints(`^[1-9]\d* 0$`, "get", "hbp", "nodes", "-o", "jsonpath={.status.healthy} {.status.stale}")
}
