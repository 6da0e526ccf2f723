package mirrors

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

// rig is a namespace and a mirror of its Networks, which a test may edit before start.
type rig struct {
	*testspace.Space
	link   *link
	mirror *v1alpha1.StateMirror
	store  *snapshot.Store
}

func newRig(t *testing.T) *rig {
	s := testspace.New(t, source)
	return rigIn(s, s.Namespace)
}

func rigIn(s *testspace.Space, name string) *rig {
	system := &corev1.Namespace{}
	require.NoError(s, s.API.Get(s.Context(), client.ObjectKey{Name: metav1.NamespaceSystem}, system))
	from := v1alpha1.MirrorSource{Fields: []string{".status.state"}, References: ".status.resources"}
	from.APIVersion, from.Kind, from.Namespaces = "test.example.com/v1", "Network", []string{s.Namespace}
	r := &rig{
		Space: s, link: newLink(s.T),
		store: &snapshot.Store{Client: stored, Namespace: backups, Mirror: name, Cluster: string(system.UID)},
		mirror: &v1alpha1.StateMirror{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.StateMirrorSpec{
			Sources:     []v1alpha1.MirrorSource{from},
			Destination: v1alpha1.Destination{Namespace: backups, KubeconfigSecretRef: &v1alpha1.SecretKeyReference{Name: name, Key: "kubeconfig"}},
		}},
	}
	r.signIn(clientcmdapi.AuthInfo{Token: token})
	return r
}

func (r *rig) signIn(user clientcmdapi.AuthInfo) {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: operatorproc.Namespace, Name: r.mirror.Name},
		Data:       map[string][]byte{"kubeconfig": r.link.kubeconfig(r.T, user)},
	}
	if r.API.Update(r.Context(), secret) != nil {
		require.NoError(r, r.API.Create(r.Context(), secret))
	}
}

func (r *rig) start() *rig {
	require.NoError(r, r.API.Create(r.Context(), r.mirror))
	r.Cleanup(func() {
		if r.Failed() {
			r.Logf("%+v", r.mirror.Status)
			for line := range strings.Lines(operator.Logs()) {
				if strings.Contains(line, r.mirror.Name) {
					r.Log(line)
				}
			}
		}
		require.NoError(r, client.IgnoreNotFound(r.API.Delete(context.Background(), r.mirror)))
	})
	return r
}

// status is a Network's, with references written as Kind/name.
func status(state string, refs ...string) map[string]any {
	resources := []any{}
	for _, ref := range refs {
		kind, name, _ := strings.Cut(ref, "/")
		resources = append(resources, map[string]any{"name": name, "resourceRef": map[string]any{"apiVersion": "v1", "kind": kind, "name": name}})
	}
	return map[string]any{"state": state, "resources": resources}
}

func (r *rig) network(name, state string, refs ...string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "test.example.com/v1", "kind": r.mirror.Spec.Sources[0].Kind, "status": status(state, refs...)}}
	obj.SetName(name)
	r.Create(obj)
	return obj
}

func (r *rig) set(obj *unstructured.Unstructured, state string, refs ...string) {
	patch, err := json.Marshal(map[string]any{"status": status(state, refs...)})
	require.NoError(r, err)
	r.Patch(obj, string(patch))
}

func (r *rig) secret(name, value string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"key": []byte(value)}}
	r.Create(secret)
	return secret
}

func (r *rig) configMap(name, value string) *corev1.ConfigMap {
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"key": value}}
	r.Create(configMap)
	return configMap
}

func (r *rig) delete(obj client.Object) { require.NoError(r, r.API.Delete(r.Context(), obj)) }

func (r *rig) exists(obj client.Object) bool { return r.Get(obj.GetName(), obj) }

func (r *rig) head(name string) *v1alpha1.StateSnapshot {
	head, err := r.store.Head(r.Context(), snapshot.Name(r.mirror.Name, v1alpha1.SnapshotSource{
		Cluster: r.store.Cluster, APIVersion: "test.example.com/v1", Kind: r.mirror.Spec.Sources[0].Kind, Namespace: r.Namespace, Name: name,
	}))
	require.NoError(r, err)
	return head
}

// load requires a whole snapshot.
func (r *rig) load(name string) snapshot.Content {
	r.Helper()
	head := r.head(name)
	require.NotNil(r, head)
	content, err := r.store.Load(r.Context(), head)
	require.NoError(r, err)
	return content
}

func (r *rig) await(name, what string, done func(snapshot.Content) bool) (content snapshot.Content) {
	r.Helper()
	var seen string
	r.Eventually(fmt.Sprintf("the snapshot of %s to have %.40s", name, what), func() bool {
		head := r.head(name)
		if head == nil || head.ResourceVersion == seen {
			return false
		}
		var err error
		if content, err = r.store.Load(r.Context(), head); errors.Is(err, snapshot.ErrDamaged) {
			return false
		}
		require.NoError(r, err)
		seen = head.ResourceVersion
		return done(content)
	})
	return content
}

func stateOf(c snapshot.Content) any { return c.Fields[0].Value }

func (r *rig) awaitState(name, state string) snapshot.Content {
	r.Helper()
	return r.await(name, state, func(c snapshot.Content) bool { return stateOf(c) == state })
}

func (r *rig) awaitStatus(what string, done func(v1alpha1.StateMirrorStatus) bool) {
	r.Helper()
	r.Eventually(what, func() bool {
		now := &v1alpha1.StateMirror{}
		require.True(r, r.Get(r.mirror.Name, now))
		r.mirror = now
		return now.Status.ObservedGeneration == now.Generation && done(now.Status)
	})
}

// awaitReason returns the message of Ready.
func (r *rig) awaitReason(reason string) string {
	r.Helper()
	r.awaitStatus("Ready to say "+reason, func(s v1alpha1.StateMirrorStatus) bool {
		ready := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionReady)
		return ready != nil && ready.Reason == reason
	})
	return meta.FindStatusCondition(r.mirror.Status.Conditions, v1alpha1.ConditionReady).Message
}

func (r *rig) items(role string) []snapshot.Item {
	list := r.store.List
	if role == snapshot.RoleSecret {
		list = r.store.ListSecrets
	}
	items, err := list(r.Context())
	require.NoError(r, err)
	return slices.DeleteFunc(items, func(i snapshot.Item) bool { return i.Role() != role })
}

func (r *rig) awaitCount(role string, n int) {
	r.Helper()
	r.Eventually(fmt.Sprintf("%d stored objects with role %s", n, role), func() bool { return len(r.items(role)) == n })
}

// awaitPolls lets the mirror poll its destination three times, and so act on what it finds. Each poll is two lists.
func (r *rig) awaitPolls() {
	r.Helper()
	goal := r.link.lists.Load() + 6
	r.Eventually("polls of the destination", func() bool { return r.link.lists.Load() >= goal })
}

// noise is text that compresses to no less than n bytes.
func noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return base64.StdEncoding.EncodeToString(data)
}
