package mirrors

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

func TestChangesAreCopiedAndNothingElseIs(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	config := r.configMap("config", "one")
	obj := r.network("a", "first", "ConfigMap/config")
	r.awaitState("a", "first")

	r.Patch(obj, `{"status": {"state": {"serial": 9007199254740993, "name": "网络 <🌍>"}}}`)
	r.await("a", "exact values", func(c snapshot.Content) bool {
		return assert.ObjectsAreEqual(map[string]any{"serial": int64(9007199254740993), "name": "网络 <🌍>"}, stateOf(c))
	})
	r.Patch(config, `{"data": {"key": "two"}}`)
	r.await("a", "the new ConfigMap", func(c snapshot.Content) bool {
		return assert.ObjectsAreEqual(map[string]any{"key": "two"}, c.References[0].Object["data"])
	})

	r.Patch(obj, `{"status": {"other": 1}, "metadata": {"labels": {"a": "b"}}}`)
	r.Patch(config, `{"metadata": {"finalizers": ["example.com/keep"]}}`)
	r.awaitPolls()
	r.awaitReason("Mirroring")
	assert.EqualValues(t, 3, r.link.writes.Load())
	assert.EqualValues(t, 1, r.mirror.Status.Synced)
}

func TestABurstOfChangesIsDebounced(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	obj := r.network("a", "0")
	r.awaitState("a", "0")
	// On a loaded machine the burst has pauses, and each earns a write.
	allowed := int64(5)
	for i := range 40 {
		began := time.Now()
		if r.set(obj, strconv.Itoa(i+1)); time.Since(began) > 100*time.Millisecond {
			allowed += 2
		}
	}
	r.awaitState("a", "40")
	assert.LessOrEqual(t, r.link.writes.Load(), allowed)
}

func TestSecretsAreStoredOnlyAsSecrets(t *testing.T) {
	t.Parallel()
	const password = "correct-horse-battery"
	r := newRig(t).start()
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "login", Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: password}},
		Type:       corev1.SecretTypeBasicAuth, Immutable: new(true),
		Data: map[string][]byte{"password": []byte(password), "binary": {0, 0xff, 0xfe}},
	}
	r.Create(secret)
	obj := r.network("a", "first", "Secret/login")
	content := r.awaitState("a", "first")

	var kept corev1.Secret
	kept.Namespace, kept.Name = backups, content.References[0].Secret
	require.NoError(t, stored.Get(t.Context(), client.ObjectKeyFromObject(&kept), &kept))
	assert.Equal(t, secret.Type, kept.Type)
	assert.Equal(t, secret.Immutable, kept.Immutable)
	assert.Equal(t, secret.Data, kept.Data)

	r.set(obj, "second", "Secret/login", "Secret/absent")
	r.AwaitEvent("a", "StateNotMirrored", "absent")
	r.awaitReason("ReferenceMissing")
	document, err := content.Encode()
	require.NoError(t, err)
	for where, text := range map[string]string{
		"document": string(document), "snapshot": fmt.Sprint(r.head("a")), "copy's metadata": fmt.Sprint(kept.Annotations),
		"log": operator.Logs(), "Events": r.Kubectl("get", "events", "-A", "-o", "json"), "status": fmt.Sprint(r.mirror.Status),
	} {
		for _, form := range []string{password, base64.StdEncoding.EncodeToString([]byte(password)), token} {
			assert.False(t, strings.Contains(text, form), "a secret is in the %s", where) //nolint:testifylint // NotContains would print the whole log.
		}
	}
}

func TestAReferenceIsPrunedOnceNoObjectUsesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.secret("shared", "one")
	other := r.secret("other", "two")
	a, b := r.network("a", "first", "Secret/shared"), r.network("b", "first", "Secret/shared")
	r.awaitState("a", "first")
	r.awaitState("b", "first")
	assert.Len(t, r.items(snapshot.RoleSecret), 1)

	r.set(a, "retargeted", "Secret/other")
	r.awaitState("a", "retargeted")
	r.awaitPolls()
	assert.Len(t, r.load("b").Secrets, 1)

	r.set(b, "dropped")
	r.awaitCount(snapshot.RoleSecret, 1)
	r.Patch(other, `{"stringData": {"key": "three"}}`)
	r.await("a", "the new Secret", func(c snapshot.Content) bool { return string(c.Secrets[c.References[0].Secret].Data["key"]) == "three" })
	r.awaitCount(snapshot.RoleSecret, 1)
	r.load("a")
}

// It is not parallel: under the race detector, one copy of this size takes many seconds of CPU time, and has a deadline.
func TestLargeStateIsSplit(t *testing.T) {
	r := newRig(t).start()
	var refs []string
	for i := range 16 {
		name, value := "c"+strconv.Itoa(i), strings.Repeat("x", 1<<20)
		if i < 2 {
			value = noise(768 << 10)
		}
		r.configMap(name, value)
		refs = append(refs, "ConfigMap/"+name)
	}
	obj := r.network("a", "large", refs...)
	assert.Len(t, r.awaitState("a", "large").References, 16)
	head := r.head("a")
	assert.Greater(t, head.Spec.Size, int64(16<<20))
	assert.Greater(t, len(head.Spec.Parts), 2)

	r.set(obj, "small")
	r.awaitCount(snapshot.RolePart, 0)
	assert.Equal(t, "small", stateOf(r.load("a")))
}

func TestAMissingKindAndPermissionRecover(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	kind := "Router" + strings.TrimPrefix(r.Namespace, "test-")
	r.mirror.Spec.Sources[0].Kind = kind
	r.start().awaitReason("UnknownKind")
	r.Apply(crd(kind))
	assert.Contains(t, r.awaitReason("Forbidden"), "ClusterRole")
	r.network("a", "first")
	r.Apply(grant(r.Namespace, `[{apiGroups: [test.example.com], resources: [`+strings.ToLower(kind)+`s], verbs: [get, list, watch]}]`))
	r.awaitState("a", "first")
	r.awaitStatus("one synced object", func(s v1alpha1.StateMirrorStatus) bool { return s.Synced == 1 })
}
