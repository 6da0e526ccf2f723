//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const signalKey = "example.com/signalled"

// The image has no zone files, so a schedule in Berlin also shows that the operator brings its own.
func TestTheFreezeSampleHoldsAPod(t *testing.T) {
	s := newSandbox(t)
	pod := s.newPod("web")
	pod.Labels["tier"] = s.namespace
	s.create(pod)
	pod = s.waitReady(pod.Name)
	s.waitFree(pod)

	freeze := strings.NewReplacer("0 22 * * 5", "0 22 * * *", "tier: production", "tier: "+s.namespace).Replace(s.readSample("signal/freeze.yaml"))
	require.NoError(t, target.applyText(t.Context(), freeze))
	s.deleteAtEnd("signal", "weekend-freeze")
	s.waitHeld(pod)
	s.waitWebhookRefuses(pod)
	assert.Contains(t, s.holdfast(t, "why", "pod/"+pod.Name, "-n", s.namespace), "Signal weekend-freeze")

	s.kubectl("delete", "signal", "weekend-freeze")
	s.waitFree(pod)
	require.NoError(t, s.tryEviction(pod))
}

// signalFromAPod leaves a Signal in force that marks a Node, for an install that serves wakes. A pod plays the
// outside API, and wakes the Signal through the Service.
func (s *sandbox) signalFromAPod() {
	s.t.Helper()
	s.applySample("busy-probe.yaml")
	api := s.waitReady("runner")
	s.sh(api, "echo [] >/state/nodes")
	s.kubectl("-n", operatorNamespace, "create", "secret", "generic", s.namespace, "--from-literal=token=wake-token")
	s.deleteAtEnd("-n", operatorNamespace, "secret", s.namespace)
	require.NoError(s.t, target.applyText(s.t.Context(), fmt.Sprintf(`
apiVersion: holdfast.dev/v1alpha1
kind: Signal
metadata: {name: %[1]s}
spec:
  http: {url: "http://%[2]s:8888/nodes", interval: 1h}
  select: body
  target: {apiVersion: v1, kind: Node}
  effect: {taint: {key: %[3]s, effect: PreferNoSchedule}, condition: {type: %[3]s}}
  wake: {tokenSecretRef: {name: %[1]s, key: token}}`, s.namespace, api.Status.PodIP, signalKey)))
	s.deleteAtEnd("signal", s.namespace)
	s.waitPrints(`^InForce$`, "get", "signal", s.namespace, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].reason}`)

	s.sh(api, fmt.Sprintf(`echo '[%q]' >/state/nodes`, api.Spec.NodeName))
	service := s.kubectl("-n", operatorNamespace, "get", "service", "holdfast-wake", "-o", "jsonpath={.spec.clusterIP}")
	s.eventually("the Service accepts a wake", func(c *assert.CollectT) {
		s.query(c, "exec", api.Name, "--", "timeout", "5", "wget", "-O", "-", "--post-data", "{}",
			"--header", "Authorization: Bearer wake-token", "http://"+service+"/signals/"+s.namespace)
	})
	s.waitPrints(signalKey+" .*"+signalKey, "get", "node", api.Spec.NodeName, "-o", "jsonpath={.spec.taints[*].key} {.status.conditions[*].type}")
}
