//go:build e2e

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The Provider's Secret and the set's Provider do not exist, so nothing is called or launched.
const storedResources = `
apiVersion: holdfast.dev/v1alpha1
kind: Provider
metadata: {name: upgraded}
spec: {url: "http://127.0.0.1:8090", tokenSecretRef: {name: absent, key: token}}
---
apiVersion: holdfast.dev/v1alpha1
kind: MachineSet
metadata: {name: upgraded}
spec: {replicas: 1, template: {spec: {providerRef: {name: absent}, providerConfig: {size: large}}}}
`

// storeResources has the running operator take on a HeartbeatPolicy, a Provider, a MachineSet and its Machine.
// The function returned checks that they read the same, and that the operator by then acts on them.
func (s *sandbox) storeResources(config string) (check func()) {
	s.t.Helper()
	resources := []string{"hbp/nodes", "provider/upgraded", "machineset/upgraded"}
	policy := filepath.Join(config, "samples", "heartbeat", "nodes.yaml")
	// The policy goes before its ClusterRole, which it needs to clear its marks.
	s.deleteAtEnd("-f", policy)
	s.deleteAtEnd(resources...)
	s.kubectl("apply", "-f", policy)
	require.NoError(s.t, target.applyText(s.t.Context(), storedResources, "-n", s.namespace))
	s.waitObserved(resources...)
	s.waitPrints(`NoSuchProvider`, "get", "machines")
	read := func() string {
		const fields = `jsonpath={range .items[*]}{.kind} {.metadata.uid} {.metadata.deletionTimestamp} {.spec}{"\n"}{end}`
		return s.kubectl("get", "machines", "-o", fields) + s.kubectl(append([]string{"get", "-o", fields}, resources...)...)
	}
	before, machine := read(), s.kubectl("get", "machines", "-o", "name")

	return func() {
		assert.Equal(s.t, before, read())
		for resource, spec := range map[string]string{
			"hbp/nodes": `{"staleAfter": "6m"}`, "provider/upgraded": `{"allowedNamespaces": ["nowhere"]}`, "machineset/upgraded": `{"maxSurge": 2}`,
		} {
			s.kubectl("patch", resource, "--type=merge", "-p", `{"spec": `+spec+`}`)
		}
		s.waitObserved(resources...)
		s.waitPrints(`^[1-9]\d* 0$`, "get", "hbp/nodes", "-o", "jsonpath={.status.healthy} {.status.stale}")
		// If the hash of a template changed, an upgrade would replace every Machine.
		assert.Equal(s.t, "1", s.kubectl("get", "machineset/upgraded", "-o", "jsonpath={.status.updatedReplicas}"))
		assert.Equal(s.t, machine, s.kubectl("get", "machines", "-o", "name"))

		// These return only once the finalizers that the release added have been removed.
		s.kubectl(append([]string{"delete"}, resources...)...)
		s.waitPrints(`^$`, "get", "machines", "-o", "name")
	}
}

const storedMirror = `
apiVersion: holdfast.dev/v1alpha1
kind: StateMirror
metadata: {name: upgraded}
spec:
  sources: [{apiVersion: example.com/v1, kind: Network, namespaces: [%s], fields: [.status.state], references: .status.resources}]
  destination: {namespace: %s}
`

const networkStatus = `{"status": {"state": {"serial": 9007199254740993}, "resources": [
  {"name": "vpn", "resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": "vpn"}},
  {"name": "routes", "resourceRef": {"apiVersion": "v1", "kind": "ConfigMap", "name": "routes"}}]}}`

// storeSnapshot has the running operator store a Network's state, in several parts and with a Secret. The
// function returned checks that nothing has rewritten the snapshot, and restores it with today's CLI.
func (s *sandbox) storeSnapshot(config string) (check func()) {
	s.t.Helper()
	samples := filepath.Join(config, "samples", "mirror")
	network, crd := filepath.Join(samples, "network.yaml"), filepath.Join(samples, "network-crd.yaml")
	vault := newExclusiveSandbox(s.t)
	vault.kubectl("apply", "-k", filepath.Join(config, "destination"))
	vault.kubectl("create", "rolebinding", "operator", "--role=holdfast-mirror", "--serviceaccount="+operatorNamespace+":"+operatorName)
	s.deleteAtEnd("-f", crd)
	s.kubectl("apply", "-f", crd)
	s.kubectl("wait", "--for=condition=Established", "crd/networks.example.com")

	// Random bytes do not compress, and a part holds 512 KiB.
	routes := make([]byte, 600<<10)
	_, _ = rand.Read(routes)
	s.create(
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "routes"}, BinaryData: map[string][]byte{"table": routes}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "vpn"}, StringData: map[string]string{"key": "open sesame"}},
	)
	s.kubectl("apply", "-f", network)
	s.kubectl("patch", "network/prod", "--subresource=status", "--type=merge", "-p", networkStatus)
	s.deleteAtEnd("statemirror/upgraded")
	require.NoError(s.t, target.applyText(s.t.Context(), fmt.Sprintf(storedMirror, s.namespace, vault.namespace)))
	vault.waitPrints(`\S`, "get", "statesnapshots", "--selector=holdfast.dev/role=current", "-o", "name")
	stored := func() []string {
		return strings.Fields(vault.kubectl("get", "statesnapshots,secrets", "-o",
			`jsonpath={range .items[*]}{.metadata.labels.holdfast\.dev/role}/{.metadata.uid}/{.metadata.generation} {end}`))
	}
	before := stored()
	require.Regexp(s.t, `part/.*part/.*secret/`, strings.Join(before, " "))

	return func() {
		// Once the operator counts a second Network beside the first, it has compared the first with its snapshot.
		require.NoError(s.t, target.applyText(s.t.Context(), `{"apiVersion": "example.com/v1", "kind": "Network", "metadata": {"name": "staging"}}`, "-n", s.namespace))
		s.kubectl("patch", "network/staging", "--subresource=status", "--type=merge", "-p", `{"status": {"state": {"serial": 1}}}`)
		s.waitPrints(`^2$`, "get", "statemirror/upgraded", "-o", "jsonpath={.status.synced}")
		require.Subset(s.t, stored(), before, "the snapshot that the release stored was rewritten")

		s.kubectl("delete", "network/prod", "secret/vpn", "configmap/routes")
		s.kubectl("apply", "-f", network)
		assert.Contains(s.t, s.holdfast(s.t, "state", "restore", "upgraded", "--name=prod"), "1 restored")
		assert.Equal(s.t, "9007199254740993", s.kubectl("get", "network/prod", "-o", "jsonpath={.status.state.serial}"))
		assert.Equal(s.t, "open sesame", s.kubectl("get", "secret/vpn", "-o", "go-template={{.data.key | base64decode}}"))
		var restored corev1.ConfigMap
		require.NoError(s.t, s.get("routes", &restored))
		assert.Equal(s.t, sha256.Sum256(routes), sha256.Sum256(restored.BinaryData["table"]), "the digest of the ConfigMap")
	}
}

// waitObserved waits until the status of each resource is for its current spec.
func (s *sandbox) waitObserved(resources ...string) {
	s.t.Helper()
	for _, resource := range resources {
		s.eventually("the operator has seen "+resource, func(c *assert.CollectT) {
			spec, status, _ := strings.Cut(s.query(c, "get", resource, "-o", "jsonpath={.metadata.generation} {.status.observedGeneration}"), " ")
			require.Equal(c, spec, status, "the generation")
		})
	}
}
