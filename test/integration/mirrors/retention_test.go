package mirrors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

func TestTheLastGoodCopyStands(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.secret("login", "one")
	patches := map[string]string{
		"empty":       `{"status": null}`,
		"only-refs":   `{"status": {"state": ""}}`,
		"migrating":   `{"status": {"state": "bad"}, "metadata": {"annotations": {"gardener.cloud/operation": "migrate"}}}`,
		"restoring":   `{"status": {"state": "bad"}, "metadata": {"annotations": {"holdfast.dev/operation": "restore"}}}`,
		"deleting":    `{"status": {"state": "bad"}}`,
		"half-read":   `{"status": {"state": "bad", "resources": [{"resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": "late"}}]}}`,
		"invalid-ref": `{"status": {"state": "bad", "resources": "text"}}`,
	}
	objects := map[string]*unstructured.Unstructured{}
	for name := range patches {
		objects[name] = r.network(name, "good", "Secret/login")
	}
	for name, patch := range patches {
		obj := objects[name]
		r.awaitState(name, "good")
		if name == "deleting" {
			r.Patch(obj, `{"metadata": {"finalizers": ["example.com/keep"]}}`)
			r.delete(obj)
		}
		r.Patch(obj, patch)
	}
	r.awaitStatus("every object to be judged", func(s v1alpha1.StateMirrorStatus) bool { return s.Skipped == 5 && s.Failed == 2 })
	r.awaitPolls()
	for name := range patches {
		content := r.load(name)
		assert.Equal(t, "good", stateOf(content), name)
		assert.Len(t, content.Secrets, 1, name)
	}

	r.secret("late", "two")
	r.Patch(objects["restoring"], `{"metadata": {"annotations": null}}`)
	r.awaitState("half-read", "bad")
	r.awaitState("restoring", "bad")
}

func TestSnapshotsOutliveTheirSourcesForTheRetention(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.secret("login", "one")
	gone, reborn := r.network("gone", "first", "Secret/login"), r.network("reborn", "first")
	r.awaitState("gone", "first")
	r.awaitState("reborn", "first")
	r.delete(gone)
	r.delete(reborn)
	r.network("reborn", "second")
	r.awaitState("reborn", "second")
	r.Eventually("retention to start", func() bool { return r.head("gone").Annotations[snapshot.AnnotationDeletedAt] != "" })
	r.awaitPolls()
	assert.Len(t, r.load("gone").Secrets, 1)

	replaced := r.items(snapshot.RoleReplaced)
	require.Len(t, replaced, 1)
	head, err := r.store.Head(t.Context(), replaced[0].Name)
	require.NoError(t, err)
	content, err := r.store.Load(t.Context(), head)
	require.NoError(t, err)
	assert.Equal(t, "first", stateOf(content))

	r.Patch(r.mirror, `{"spec": {"retention": "1s"}}`)
	r.awaitCount(snapshot.RoleCurrent, 1)
	r.awaitCount(snapshot.RoleReplaced, 0)
	r.awaitCount(snapshot.RoleSecret, 0)

	require.True(t, hasWritten(t, operator, r.mirror.Name))
	r.delete(r.mirror)
	r.Eventually("the mirror to go and stop", func() bool { return !r.exists(r.mirror) && !hasWritten(t, operator, r.mirror.Name) })
	assert.Equal(t, "second", stateOf(r.load("reborn")))
}

func TestTheFinalizerHoldsASourceUntilItIsCopied(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.mirror.Spec.FinalCopyTimeout = "1h"
	obj := r.start().network("a", "first")
	r.awaitState("a", "first")
	r.Eventually("the finalizer", func() bool { return r.exists(obj) && len(obj.GetFinalizers()) == 1 })

	r.link.down.Store(true)
	r.set(obj, "final")
	r.delete(obj)
	r.awaitReason("DestinationUnreachable")
	r.awaitStatus("the final state to wait", func(s v1alpha1.StateMirrorStatus) bool { return s.Backlog == 1 })
	require.True(t, r.exists(obj))
	r.link.down.Store(false)
	r.Eventually("the source to go", func() bool { return !r.exists(obj) })
	assert.Equal(t, "final", stateOf(r.load("a")))
}

func TestTheFinalizerTimesOut(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.mirror.Spec.FinalCopyTimeout = "2s"
	r.link.down.Store(true)
	obj := r.start().network("a", "first")
	r.Eventually("the finalizer", func() bool { return r.exists(obj) && len(obj.GetFinalizers()) == 1 })
	began := time.Now()
	r.delete(obj)
	r.Eventually("the source to go", func() bool { return !r.exists(obj) })
	assert.GreaterOrEqual(t, time.Since(began), 2*time.Second)
	r.AwaitEvent(r.mirror.Name, "FinalCopyTimedOut", r.Namespace+"/a")
}

func TestFinalizersAreTakenOffAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.mirror.Spec.FinalCopyTimeout = "1h"
	r.mirror.Spec.Sources[0].Selector.MatchLabels = map[string]string{"mirror": "yes"}
	obj := r.start().network("a", "first")
	expect := func(n int, after string) {
		t.Helper()
		r.Eventually("finalizers after "+after, func() bool { return r.exists(obj) && len(obj.GetFinalizers()) == n })
	}
	r.Patch(obj, `{"metadata": {"labels": {"mirror": "yes"}}}`)
	expect(1, "labelling")
	r.Patch(obj, `{"metadata": {"labels": null}}`)
	expect(0, "unlabelling")
	r.Patch(obj, `{"metadata": {"labels": {"mirror": "yes"}}}`)
	expect(1, "labelling again")
	r.Patch(r.mirror, `{"spec": {"finalCopyTimeout": null}}`)
	expect(0, "switching them off")
	r.Patch(r.mirror, `{"spec": {"finalCopyTimeout": "1h"}}`)
	expect(1, "switching them on")
	r.delete(r.mirror)
	r.Eventually("the mirror to go", func() bool { return !r.exists(r.mirror) })
	require.True(t, r.exists(obj))
	assert.Empty(t, obj.GetFinalizers())
}
