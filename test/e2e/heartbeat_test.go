//go:build e2e

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// It follows the example in docs/guides/heartbeats.md.
func TestHeartbeatSamplesReapATunnelAndWatchTheNodes(t *testing.T) {
	s := newSandbox(t)
	sample := func(name string) {
		file := filepath.Join(repoRoot, "config", "samples", "heartbeat", name)
		s.kubectl("apply", "-f", file)
		s.deleteAtEnd("-f", file)
	}
	sample("tunnel-crd.yaml")
	sample("tunnel-policy.yaml")
	sample("nodes.yaml")
	// The policies go before their ClusterRoles, which they need to clear their marks.
	s.deleteAtEnd("hbp", "tunnels", "nodes")
	s.waitPrints(`^$`, "get", "tunnels", "-o", "name")
	require.NoError(t, target.applyText(t.Context(),
		"apiVersion: example.com/v1\nkind: Tunnel\nmetadata: {name: edge-7}\nstatus: {lastSynced: \"2030-01-01T00:00:00Z\"}\n", "-n", s.namespace))
	s.waitPrints(`^1$`, "get", "hbp", "tunnels", "-o", "jsonpath={.status.healthy}")

	s.kubectl("patch", "hbp", "tunnels", "--type=merge", "-p", `{"spec": {"staleAfter": "2s", "deletionGracePeriod": "2s"}}`)
	s.waitPrints(`^\s*$`, "get", "tunnels", "-o", "name")
	s.waitPrints(`lastSynced has stopped`, "get", "events", "--field-selector", "reason=MarkedForDeletion")
	s.waitPrints(`^[1-9]\d* 0$`, "get", "hbp", "nodes", "-o", "jsonpath={.status.healthy} {.status.stale}")
}
