package lifecycle

import (
	"context"
	"errors"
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

func TestAClaimIsAnnouncedOnceItIsStored(t *testing.T) {
	stored := fake.NewClientBuilder().WithObjects(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}).Build()
	failing := interceptor.NewClient(stored, interceptor.Funcs{
		Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
			return errors.New("no connection")
		},
	})
	recorder := k8sevents.NewFakeRecorder(3)
	p := &pass{
		reconciler: &reconciler{client: failing, live: stored, board: events.NewBoard(recorder, "Machine")},
		m:          &v1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "m", UID: "u"}},
	}
	ours := func(*corev1.Node) bool { return true }

	require.Error(t, p.claimIf(t.Context(), "n", ours))
	assert.Empty(t, recorder.Events)
	p.client = stored
	require.NoError(t, p.claimIf(t.Context(), "n", ours))
	require.NoError(t, p.claimIf(t.Context(), "n", ours))
	assert.Len(t, recorder.Events, 1)
}
