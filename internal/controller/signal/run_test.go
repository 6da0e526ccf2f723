package signal

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/signal"
)

var (
	noon     = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	allIsDue = &signal.Selection{All: signal.Due}
)

// rig is a run over some Nodes, whose index never hears of a write.
type rig struct {
	*run
	objects *dynamicfake.FakeDynamicClient
	api     client.Client
}

func newRig(t *testing.T, nodes int) rig {
	s := &v1alpha1.Signal{ObjectMeta: metav1.ObjectMeta{Name: "s", Finalizers: []string{signal.Finalizer}}, Spec: v1alpha1.SignalSpec{
		Target: v1alpha1.Target{KindReference: v1alpha1.KindReference{APIVersion: "v1", Kind: "Node"}},
		Effect: v1alpha1.Effect{Labels: map[string]string{"a": "b"}},
	}}
	plan, err := signal.NewPlan(s.Name, s.Spec)
	require.NoError(t, err)
	known := runtime.NewScheme()
	require.NoError(t, v1alpha1.AddToScheme(known))
	r := rig{objects: dynamicfake.NewSimpleDynamicClient(known), api: fake.NewClientBuilder().WithScheme(known).WithObjects(s).Build()}
	kind := kinds.Kind{Name: "Node", Resource: schema.GroupVersionResource{Version: "v1", Resource: "nodes"}}
	x := &index{tables: map[tableKey]*table{}, follow: func(kinds.Kind, string, kinds.Sink) watch { return nil }}
	view := x.open(kind, plan)
	for i := range nodes {
		node := &unstructured.Unstructured{}
		require.NoError(t, node.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n%d", "resourceVersion": "1"}}`, i)))
		require.NoError(t, r.objects.Tracker().Add(node))
		view.tables[0].Put(node)
	}
	r.run = startRun(s, view, signal.Writer{Kinds: &kinds.Client{Objects: r.objects}, Kind: kind, Signal: s.Name}, r.api, nil)
	return r
}

// visits returns how many objects a pass reads in order to write them.
func (r rig) visits(t *testing.T, now time.Time) (count int, o outcome) {
	r.objects.ClearActions()
	o, err := r.enforce(t.Context(), allIsDue, now)
	require.NoError(t, err)
	for _, action := range r.objects.Actions() {
		if action.GetVerb() == "get" {
			count++
		}
	}
	return count, o
}

func TestObjectsThatFailAreRetriedSlowlyAndStarveNobody(t *testing.T) {
	r := newRig(t, maxBatch+2)
	r.objects.PrependReactor("patch", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("denied") })
	count, o := r.visits(t, noon)
	assert.Equal(t, maxBatch, count)
	assert.True(t, o.more)

	count, o = r.visits(t, noon.Add(time.Second))
	assert.Equal(t, 2, count)
	assert.Equal(t, maxBatch+2, o.failed)
	assert.Zero(t, o.Affected)
	assert.EqualError(t, o.failure, "Node n0: denied")
	assert.Equal(t, noon.Add(repeatAfter), o.retryAt)

	count, _ = r.visits(t, o.retryAt)
	assert.Equal(t, maxBatch, count)
}

func TestAnIndexThatLagsCausesNoSecondWriteAndNoWrongCount(t *testing.T) {
	r := newRig(t, 3)
	for _, want := range []int{3, 0} {
		count, o := r.visits(t, noon)
		assert.Equal(t, want, count)
		assert.Equal(t, 3, o.Affected)
	}
}

func TestAnEffectThatIsRevertedIsSetAgainOnlyAfterAPause(t *testing.T) {
	r := newRig(t, 1)
	nodes := r.objects.Resource(r.writer.Kind.Resource)
	index := func() *unstructured.Unstructured {
		node, err := nodes.Get(t.Context(), "n0", metav1.GetOptions{})
		require.NoError(t, err)
		r.view.tables[0].Put(node)
		return node
	}
	r.visits(t, noon)
	node := index()
	r.visits(t, noon.Add(time.Second))
	node.SetLabels(nil)
	_, err := nodes.Update(t.Context(), node, metav1.UpdateOptions{})
	require.NoError(t, err)
	index()

	count, o := r.visits(t, noon.Add(2*time.Second))
	assert.Zero(t, count)
	assert.Equal(t, noon.Add(repeatAfter), o.retryAt)
	r.visits(t, o.retryAt)
	assert.Equal(t, map[string]string{"a": "b"}, index().GetLabels())
}

func TestARunOfASignalThatHasChangedWritesNothing(t *testing.T) {
	for name, change := range map[string]func(client.Client, *v1alpha1.Signal) error{
		"edited": func(api client.Client, s *v1alpha1.Signal) error {
			s.Generation++
			return api.Update(t.Context(), s)
		},
		"being deleted": func(api client.Client, s *v1alpha1.Signal) error { return api.Delete(t.Context(), s) },
		"gone": func(api client.Client, s *v1alpha1.Signal) error {
			s.Finalizers = nil
			return errors.Join(api.Update(t.Context(), s), api.Delete(t.Context(), s))
		},
	} {
		r := newRig(t, 1)
		require.NoError(t, change(r.api, r.signal.DeepCopy()))
		_, err := r.enforce(t.Context(), allIsDue, noon)
		require.ErrorIs(t, err, errOutdated, name)
		assert.Empty(t, r.objects.Actions(), name)
	}
}
