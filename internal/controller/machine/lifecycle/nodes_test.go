package lifecycle

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sevents "k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
)

func TestWhichDeletedNodeEndsItsMachine(t *testing.T) {
	m := &v1alpha1.Machine{Status: v1alpha1.MachineStatus{ProviderID: "cloud://1"}}
	// A Node is deleted if written as !name. One named admin was claimed by hand, and the others by their provider ID.
	for nodes, want := range map[string]string{
		"":         "",
		"a":        "",
		"!a":       "a",
		"a b":      "SeveralNodes",
		"!a b":     "NodeDeletionHeld",
		"!a admin": "NodeDeletionHeld",
		"!a !b":    "a",
		"a !admin": "admin",
	} {
		var list []corev1.Node
		for word := range strings.FieldsSeq(nodes) {
			node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: strings.TrimPrefix(word, "!")}}
			if node.Name != word {
				node.DeletionTimestamp = new(metav1.Now())
			}
			if node.Name != "admin" {
				node.Spec.ProviderID = m.Status.ProviderID
			}
			list = append(list, node)
		}
		got, doubts := nodesEnding(m, list)
		for _, doubt := range doubts {
			got += doubt.Reason
		}
		assert.Equal(t, want, got, nodes)
	}
}

func TestAClaimIsAnnouncedOnceItIsStored(t *testing.T) {
	stored := fake.NewClientBuilder().WithObjects(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}).Build()
	failing := interceptor.NewClient(stored, interceptor.Funcs{
		Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
			return errors.New("no connection")
		},
	})
	recorder := k8sevents.NewFakeRecorder(3)
	claims := nodeClaims{client: failing, live: stored, recorder: events.NewRecorder(recorder, "Machine")}
	m := &v1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "m", UID: "u"}}
	ours := func(*corev1.Node) bool { return true }

	require.Error(t, claims.claimIf(t.Context(), m, "n", ours))
	assert.Empty(t, recorder.Events)
	claims.client = stored
	require.NoError(t, claims.claimIf(t.Context(), m, "n", ours))
	require.NoError(t, claims.claimIf(t.Context(), m, "n", ours))
	assert.Len(t, recorder.Events, 1)
}
