package mirrors

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/restore"
)

// resource returns one of our cluster-scoped resources, which is deleted when the test ends.
func (r *rig) resource(kind, name, spec string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	require.NoError(r, obj.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"name": "%s-%s"}, "spec": %s}`,
		v1alpha1.GroupVersion, kind, r.Namespace, name, spec)))
	r.Cleanup(func() { require.NoError(r, client.IgnoreNotFound(r.API.Delete(context.Background(), obj))) })
	return obj
}

// createUnchecked stores obj as a CRD with no rules for its spec would have.
func (r *rig) createUnchecked(crd string, obj *unstructured.Unstructured) {
	const path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec"
	rules := r.Kubectl("get", "crd", crd, "-o", "jsonpath={.spec.versions[0].schema.openAPIV3Schema.properties.spec}")
	replace := func(schema string) {
		r.Kubectl("patch", "crd", crd, "--type=json", "-p", fmt.Sprintf(`[{"op": "replace", "path": %q, "value": %s}]`, path, schema))
	}
	replace(`{"type": "object", "x-kubernetes-preserve-unknown-fields": true}`)
	defer replace(rules)
	r.Eventually("the rules to be lifted", func() bool { return r.API.Create(r.Context(), obj) == nil })
}

// awaitReady waits for the reason of any resource's Ready, and returns its message.
func (r *rig) awaitReady(obj *unstructured.Unstructured, reason string) (message string) {
	r.Helper()
	r.Eventually(obj.GetName()+" to say "+reason, func() bool {
		require.True(r, r.exists(obj))
		conditions, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
		for _, item := range conditions {
			if c := item.(map[string]any); c["type"] == v1alpha1.ConditionReady && c["reason"] == reason {
				message = c["message"].(string)
			}
		}
		return message != ""
	})
	return message
}

// It changes the CRDs, and so is not parallel.
func TestOneMalformedResourceStopsNoOther(t *testing.T) {
	r := newRig(t)
	target := fmt.Sprintf(`"apiVersion": "test.example.com/v1", "kind": "Network", "namespaces": [%q]`, r.Namespace)
	policy := `{"target": {` + target + `}, "heartbeat": {"conditions": ["Up"]}`
	mirror := `{"sources": [{` + target + `, "fields": [".a"]}], "destination": {"namespace": "absent"}`

	// The schema takes each of these times, and metav1.Time none.
	const conditions = `"conditions": [{"type": "Odd", "status": "True", "reason": "Odd", "message": "", "lastTransitionTime": "2030-01-01t00:00:00z"}]`
	for _, c := range []struct{ kind, crd, spec, status, reason, unreadable, field string }{
		{"HeartbeatPolicy", "heartbeatpolicies", policy, `"observedSince": "2030-01-01T00:00:00+99:99"`, "Observing", `"maxStale": 4294967296`, "maxStale"},
		{"StateMirror", "statemirrors", mirror, `"backlogSince": "2030-01-01T00:00:00x5Z"`, "Mirroring", `"retention": 7`, "retention"},
	} {
		odd, old := r.resource(c.kind, "odd", c.spec+"}"), r.resource(c.kind, "old", c.spec+", "+c.unreadable+"}")
		require.NoError(t, r.API.Create(t.Context(), odd))
		require.NoError(t, r.API.Status().Patch(t.Context(), odd, client.RawPatch(types.MergePatchType, []byte(`{"status": {`+conditions+`, `+c.status+`}}`))))
		r.createUnchecked(c.crd+".holdfast.dev", old)

		assert.Contains(t, r.awaitReady(old, "InvalidSpec"), c.field)
		r.Patch(odd, `{"spec": {"staleAfter": "1h", "retention": "1h"}}`)
		r.awaitReady(odd, c.reason)
	}
	require.NoError(t, r.API.List(t.Context(), &v1alpha1.HeartbeatPolicyList{}))
	require.NoError(t, r.API.List(t.Context(), &v1alpha1.StateMirrorList{}))
}

func TestOneMalformedObjectOrSnapshotStopsNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	bad, good := r.network("bad", "first"), r.network("good", "first")
	r.awaitState("bad", "first")
	garbled := &unstructured.Unstructured{}
	garbled.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("StateSnapshot"))
	garbled.SetNamespace(backups)
	garbled.SetName(r.head("bad").Name)
	r.Patch(bad, `{"status": "text"}`)
	r.awaitReason("Unreadable")
	require.NoError(t, stored.Patch(t.Context(), garbled, client.RawPatch(types.MergePatchType,
		[]byte(`{"metadata": {"annotations": null}, "spec": {"formatVersion": 4294967296}}`))))
	r.set(bad, "second")
	assert.Contains(t, r.awaitReason("CopyFailed"), "formatVersion")
	r.set(good, "second")
	r.awaitState("good", "second")
	entries, err := restore.Destination{Client: stored, Namespace: backups}.List(t.Context(), r.mirror.Name)
	require.NoError(t, err)
	assert.Len(t, entries, 2)
}
