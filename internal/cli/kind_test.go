package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
)

func TestEachOfOurKindsListsARowWithACellForEveryColumn(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	namespaced, global := metav1.ObjectMeta{Namespace: "team", Name: "a"}, metav1.ObjectMeta{Name: "a"}
	c := &apiclient.Client{WithWatch: fake.NewClientBuilder().WithScheme(scheme).WithObjects(
		&v1alpha1.Machine{ObjectMeta: namespaced}, &v1alpha1.MachineSet{ObjectMeta: namespaced},
		&v1alpha1.Provider{ObjectMeta: global}, &v1alpha1.HeartbeatPolicy{ObjectMeta: global}, &v1alpha1.StateMirror{ObjectMeta: global},
		&v1alpha1.Signal{ObjectMeta: global},
	).Build()}
	for _, k := range (kindSet{machineKind, setKind, providerKind, policyKind, mirrorKind, signalKind}) {
		rows, err := k.list(t.Context(), c, apiclient.Query{}, "")
		require.NoError(t, err, k)
		require.Len(t, rows, 1, k)
		assert.Equal(t, "a", rows[0].name, k)
		assert.Equal(t, k.clusterScoped, rows[0].namespace == "", k)
		assert.Len(t, rows[0].cells(noon), len(k.columns)+len(k.wideColumns), k)
	}
}
