package mirrors

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

const (
	// secretBytes is not UTF-8.
	secretBytes = "AP/+gHNlc2FtZQA="
	prodStatus  = `{"state": {"serial": 9007199254740993, "min": -9223372036854775808, "ratio": 0.1, "site": "Zürich 東京 🛰 <&>\u001b[2J\u009b"}, "resources": [
		{"name": "a", "resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": "vpn"}},
		{"name": "b", "resourceRef": {"apiVersion": "v1", "kind": "ConfigMap", "name": "routes"}}]}`
)

// The state goes from the destination cluster, by way of its own backups namespace, to the source cluster.
// Each stage starts where the last one ended.
func TestStateOutlivesItsCluster(t *testing.T) {
	t.Parallel()
	old, next := newSite(t, destination, destinationOperator), newSite(t, source, operator)
	access, err := destination.ServiceAccountKubeconfig(t.Context(), backups, "holdfast-mirror")
	require.NoError(t, err)

	old.create(t, "Secret", "vpn", `"type": "example.com/key", "immutable": true, "metadata": {"labels": {"team": "net"}}, "data": {"key": "`+secretBytes+`"}`)
	old.create(t, "ConfigMap", "routes", `"data": {"default": "→ 10.0.0.1"}, "binaryData": {"table": "AAH/"}`)
	old.create(t, "Network", "prod", `"spec": {"cidr": "10.0.0.0/16"}`)
	old.create(t, "Network", "big", `"spec": {}`)
	old.setStatus(t, "prod", prodStatus)
	old.setStatus(t, "big", fmt.Sprintf(`{"state": {"blob": %q}}`, noise(600<<10)))
	originals := []*unstructured.Unstructured{old.get(t, "Network", "prod"), old.get(t, "Secret", "vpn"), old.get(t, "ConfigMap", "routes"), old.get(t, "Network", "big")}
	old.startMirror(t, access, 2)
	old.deleteMirror(t)
	for _, original := range originals {
		require.NoError(t, old.client.Delete(t.Context(), original))
	}
	parts := old.storedNames(t, snapshot.RolePart)
	require.Len(t, parts, 2, "big is split")

	state := func(t *testing.T, status int, verb string, args ...string) string {
		t.Helper()
		out := next.holdfast(t, status, append([]string{"state", verb, "networks", "--destination-kubeconfig", access}, args...)...)
		for _, never := range []string{secretBytes, "sesame", "b3RoZXI=", "\x1b", "\u009b"} {
			assert.NotContains(t, out, never)
		}
		return out
	}
	assertEqualToOriginals := func(t *testing.T, originals ...*unstructured.Unstructured) {
		t.Helper()
		for _, want := range originals {
			got := next.get(t, want.GetKind(), want.GetName())
			assert.Equal(t, want.GetLabels(), got.GetLabels())
			got.Object["metadata"] = want.Object["metadata"]
			assert.True(t, assert.ObjectsAreEqual(want, got), "%s is %.500s", want.GetName(), fmt.Sprint(got))
		}
	}
	// untouched returns a check that nothing has been written since.
	untouched := func(t *testing.T) func() {
		before := next.versions(t)
		return func() { assert.Equal(t, before, next.versions(t), "something was written") }
	}
	stage := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}

	stage("a dry run and a diff write nothing", func(t *testing.T) {
		next.create(t, "Network", "prod", `"spec": {}`)
		defer untouched(t)()
		assert.Contains(t, next.holdfast(t, 2, "state", "diff", "networks"), "--destination-kubeconfig")
		assert.Regexp(t, `network.example.com/big +current .*`+old.id, state(t, 0, "list"))
		assert.Contains(t, state(t, 0, "restore", "--dry-run", "--name", "prod", "--kind", "network", "-n", "default"), "create Secret/vpn")
		assert.Contains(t, state(t, 1, "diff", "--name", "prod"), "+ .status.state.serial: 9007199254740993")
	})
	stage("a missing object fails the command but stops no other", func(t *testing.T) {
		out := state(t, 1, "restore")
		assert.Contains(t, out, "from cluster "+old.id)
		assert.Contains(t, out, "1 restored, 1 missing")
		assertEqualToOriginals(t, originals[:3]...)
		assert.Equal(t, map[string]string{snapshot.AnnotationRestoredFrom: old.id}, next.get(t, "Network", "prod").GetAnnotations())
	})
	stage("a split snapshot comes back, and the user's annotation stays", func(t *testing.T) {
		next.create(t, "Network", "big", `"spec": {}, "metadata": {"annotations": {"holdfast.dev/operation": "restore"}}`)
		assert.Contains(t, state(t, 0, "restore"), "1 restored, 1 equal")
		assertEqualToOriginals(t, originals...)
		assert.Equal(t, "restore", next.get(t, "Network", "big").GetAnnotations()[snapshot.AnnotationOperation])
		next.patch(t, "big", `{"metadata": {"annotations": {"holdfast.dev/operation": null}}}`)
	})
	stage("a repeat writes nothing", func(t *testing.T) {
		defer untouched(t)()
		assert.Contains(t, state(t, 0, "restore", "-o", "json"), `"outcome": "Equal"`)
		state(t, 0, "diff", "--name", "prod")
	})
	stage("an interrupted run is cleaned up", func(t *testing.T) {
		next.patch(t, "prod", `{"metadata": {"annotations": {"holdfast.dev/operation": "restore", "holdfast.dev/restoring": "true"}}}`)
		state(t, 0, "restore", "--name", "prod")
		assert.Len(t, next.get(t, "Network", "prod").GetAnnotations(), 1)
	})
	stage("other state is overwritten only by force", func(t *testing.T) {
		next.setStatus(t, "prod", `{"state": {"serial": 9007199254740992, "extra": true}}`)
		require.NoError(t, next.client.Delete(t.Context(), object("Secret", "vpn")))
		require.NoError(t, next.client.Delete(t.Context(), object("ConfigMap", "routes")))
		next.create(t, "Secret", "vpn", `"immutable": true, "data": {"key": "b3RoZXI="}`)
		check := untouched(t)
		assert.Contains(t, state(t, 1, "restore", "--name", "prod", "-o", "yaml"), "only --force overwrites")
		check()
		assert.Contains(t, state(t, 0, "restore", "--name", "prod", "--force"), "recreate Secret/vpn")
		assertEqualToOriginals(t, originals[:3]...)
	})
	stage("the predecessor stays the default until this cluster has state of its own to bring back", func(t *testing.T) {
		next.startMirror(t, access, 2)
		assert.Contains(t, next.holdfast(t, 0, "state", "restore", "networks", "--name", "prod"), "from cluster "+old.id, "by the mirror's Secret")
		assert.Regexp(t, `networks +\w+ +2 +2 `, next.holdfast(t, 0, "status", "mirrors"))
		assert.Contains(t, next.holdfast(t, 0, "why", "mirror/networks"), "has copied 2 of 2")
		next.deleteMirror(t)

		next.setStatus(t, "prod", `null`)
		out := state(t, 1, "restore")
		assert.Regexp(t, next.id+`: .*\(this cluster\)`, out)
		assert.Contains(t, out, old.id)
		assert.Contains(t, state(t, 0, "restore", "--source-cluster", "this", "--name", "prod"), "from cluster "+next.id)
		assertEqualToOriginals(t, originals[0])
	})
	stage("a replaced snapshot comes back only when it is named", func(t *testing.T) {
		require.NoError(t, next.client.Delete(t.Context(), object("Network", "big")))
		next.create(t, "Network", "big", `"spec": {}`)
		next.setStatus(t, "big", `{"state": {"blob": "reborn"}}`)
		next.save(t, "big", map[string]any{"blob": "reborn"})
		names := next.storedNames(t, snapshot.RoleReplaced)
		require.Len(t, names, 1)
		replaced := names[0]
		assert.Regexp(t, `big +replaced .*`+replaced, state(t, 0, "list", "--snapshot", replaced))

		check := untouched(t)
		assert.Contains(t, state(t, 0, "restore", "--source-cluster", "this"), "2 equal")
		assert.Contains(t, state(t, 1, "restore", "--snapshot", "absent"), "has no snapshot absent")
		assert.Contains(t, state(t, 1, "restore", "--snapshot", replaced), "only --force overwrites")
		check()
		assert.Contains(t, state(t, 0, "restore", "--snapshot", replaced, "--force"), "1 snapshot from cluster "+next.id)
		assertEqualToOriginals(t, originals...)
	})
	stage("a schema that prunes the state is caught", func(t *testing.T) {
		next.setStatus(t, "prod", `null`)
		next.kubectl(t, "patch", "crd", "networks.example.com", "--type=json", "-p",
			`[{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/state", "value": {"type": "object"}}]`)
		eventually(t, func(c *assert.CollectT) {
			big := object("Network", "big")
			require.NoError(c, next.client.Get(t.Context(), client.ObjectKeyFromObject(big), big))
			require.True(c, snapshot.Empty(big.Object["status"]))
		})
		assert.Contains(t, state(t, 1, "restore", "--source-cluster", old.id, "--name", "prod"), "prunes or alters .status.state")
		prod := next.get(t, "Network", "prod")
		assert.Empty(t, prod.Object["status"])
		assert.NotContains(t, prod.GetAnnotations(), snapshot.AnnotationOperation)
	})
	stage("a damaged snapshot touches nothing", func(t *testing.T) {
		old.kubectl(t, "patch", "-n", backups, "statesnapshot", parts[1], "--type=merge", "-p", `{"spec": {"data": "AAAA"}}`)
		require.NoError(t, stored.DeleteAllOf(t.Context(), &corev1.Secret{}, client.InNamespace(backups), client.MatchingLabels{snapshot.LabelMirror: "networks"}))
		defer untouched(t)()
		assert.Equal(t, 2, strings.Count(state(t, 1, "restore", "--source-cluster", old.id, "--force"), "the snapshot is damaged"))
	})
}
