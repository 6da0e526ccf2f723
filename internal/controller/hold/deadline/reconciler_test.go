package deadline

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
)

// draining adds a pod whose drain was last tried a day ago. The function that it returns reconciles
// the pod, and reports whether the drain still stands and when the next reconcile is due.
func draining(t *testing.T, c *fakepods.Cluster, cordoned bool) func() (bool, time.Duration) {
	pod := fakepods.Pod("dev")
	pod.Status.Conditions = append(pod.Status.Conditions, hold.StartDrain("drainer", cordoned, c.Clock.Now().Add(-24*time.Hour)))
	require.NoError(t, c.API.Create(t.Context(), pod))
	r := &reconciler{client: c.Client, cache: c.Cache, recorder: events.NewRecorder(c, "Drain"), clock: c.Clock}
	return func() (bool, time.Duration) {
		result, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(pod)})
		require.NoError(t, err)
		return podstatus.Condition(fakepods.Get(c, pod), hold.ConditionDrain) != nil, result.RequeueAfter
	}
}

func TestOurOwnOutageDoesNotCountTowardsAbandoningADrain(t *testing.T) {
	c := fakepods.New(t)
	step := draining(t, c, false)
	stands, _ := step()
	require.True(t, stands)

	c.Clock.Step(2*time.Minute + 30*time.Second) // drainAbandonedAfter, and the spacing of recorded attempts
	stands, wait := step()
	require.True(t, stands)
	assert.Equal(t, time.Second, wait)

	c.Clock.Step(wait)
	stands, _ = step()
	assert.False(t, stands)
	assert.Equal(t, []string{"DrainCancelled: The drain deadline is cancelled: no eviction was tried for holds.drainAbandonedAfter (2m0s)"}, c.Events())
}

func TestTheNodeIsReadAgainUntilItIsUncordoned(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}, Spec: corev1.NodeSpec{Unschedulable: true}}
	c := fakepods.New(t, node)
	step := draining(t, c, true)
	stands, wait := step()
	require.True(t, stands)
	assert.Equal(t, recheck, wait, "no watch reports an uncordon")

	c.Patch(node, `{"spec": {"unschedulable": false}}`)
	stands, _ = step()
	assert.False(t, stands)
	assert.Equal(t, []string{"DrainCancelled: The drain deadline is cancelled: node worker was uncordoned"}, c.Events())
}
