package bench

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

// No timeout in everyFeature is shorter than a day, since no agent runs to send heartbeats.
const everyFeature = `
apiVersion: v1
kind: Secret
metadata: {name: instant, namespace: holdfast-system}
stringData: {token: %q}
---
apiVersion: holdfast.dev/v1alpha1
kind: Provider
metadata: {name: instant}
spec: {url: %q, tokenSecretRef: {name: instant, key: token}, allowedNamespaces: [default]}
---
apiVersion: holdfast.dev/v1alpha1
kind: MachineSet
metadata: {name: fleet}
spec:
  replicas: 3
  template: {spec: {providerRef: {name: instant}, health: {firstHeartbeatTimeout: 24h}}}
---
apiVersion: example.com/v1
kind: Tunnel
metadata: {name: tunnel}
status: {lastSynced: %q}
---
apiVersion: holdfast.dev/v1alpha1
kind: HeartbeatPolicy
metadata: {name: tunnels}
spec: {target: {apiVersion: example.com/v1, kind: Tunnel}, heartbeat: {field: .status.lastSynced}, staleAfter: 24h, action: Delete}
---
apiVersion: holdfast.dev/v1alpha1
kind: StateMirror
metadata: {name: tunnels}
spec:
  sources: [{apiVersion: example.com/v1, kind: Tunnel, fields: [.status.lastSynced]}]
  destination: {namespace: default}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: rolled, labels: {holdfast.dev/protect: "true"}}
spec:
  replicas: 0
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: rolled}}
  template: {metadata: {labels: {app: rolled}}, spec: {containers: [{name: shell, image: "shell:1"}]}}
`

// idle counts the writes of the operator and the baseline, side by side, while a thousand pods are
// held, every other feature has an object to manage, and nothing changes.
func (r *rig) idle(b *testing.B, length time.Duration) figures {
	r.holdAll(b)
	kubectl := func(args ...string) {
		_, err := r.cluster.Kubectl(b.Context(), args...)
		require.NoError(b, err)
	}
	cloud := fakeprovider.New()
	r.owner.Cleanup(cloud.Close)
	kubectl("apply", "-f", filepath.Join("..", "..", "config", "samples", "heartbeat", "tunnel-crd.yaml"))
	kubectl("wait", "--for=condition=Established", "crd/tunnels.example.com")
	require.NoError(b, r.cluster.Apply(b.Context(), fmt.Sprintf(everyFeature, cloud.Token, cloud.URL, time.Now().UTC().Format(time.RFC3339))))
	kubectl("wait", "--for=condition=Ready", "--timeout=1m", "provider/instant", "heartbeatpolicy/tunnels", "statemirror/tunnels")
	waitFor(b, "the instances", func() bool { return cloud.Live() == 3 })
	// The Provider learns of them from its next listing, which may be half a minute away.
	kubectl("wait", "--for=jsonpath={.status.instances}=3", "--timeout=2m", "provider/instant")
	baseline, _ := r.startBaseline(b)
	r.settle(b, time.Now())

	began, before := time.Now(), usageOf(b, r.operator.PID())
	time.Sleep(length)
	after := usageOf(b, r.operator.PID())
	writes, _ := r.writes(b, operatorUser, began)
	baselineWrites, _ := r.writes(b, baselineUser, began)
	require.Positive(b, writes[leaderLease], "the audit log does not show the operator")
	require.False(b, baseline.Exited(), baseline.Tail())
	if besidesLease(writes) > 0 {
		b.Log("writes by resource:", writes)
	}
	return figures{
		"window-s": length.Seconds(), "writes": besidesLease(writes), "lease-writes": writes[leaderLease],
		"baseline-writes": besidesLease(baselineWrites),
		"rss-MiB":         after.rss, "cores": (after.cpuSeconds - before.cpuSeconds) / length.Seconds(),
	}
}
