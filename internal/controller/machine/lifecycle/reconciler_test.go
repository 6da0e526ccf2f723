package lifecycle

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

func TestAMachineWithoutASlotMakesNoRequestAndIsWoken(t *testing.T) {
	r := newRig(t, func(s *settings.Machines) { s.Workers = 2 })
	var woken []reconcile.Request
	r.slots.wake = func(req reconcile.Request) { woken = append(woken, req) }
	gone := r.add("gone")
	r.add("m")
	require.True(t, r.slots.acquire(request("hung"), "cloud"))
	r.expect("gone", "")
	assert.Zero(t, r.expect("m", ""), "it must not poll for a slot")
	assert.Zero(t, r.liveReads.Load())

	require.NoError(t, r.api.Patch(t.Context(), gone, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))))
	require.NoError(t, r.api.Delete(t.Context(), gone))
	r.slots.release(request("hung"))
	r.expect("gone", "gone")
	require.Equal(t, []reconcile.Request{request("gone"), request("m")}, woken)
	r.expect("m", "WaitingForAgent")

	require.True(t, r.slots.acquire(request("hung"), "cloud"))
	r.liveReads.Store(0)
	r.expect("m", "WaitingForAgent")
	assert.Empty(t, r.slots.waiting["cloud"], "a running Machine does not wait for its provider")
	assert.Zero(t, r.liveReads.Load())
}

func TestAStaleCacheLaunchesNothing(t *testing.T) {
	r := newRig(t)
	r.stale = r.add("m")
	require.NoError(t, r.api.Delete(t.Context(), r.stale.DeepCopy()))
	r.expect("m", "InstanceNotFound")
	assert.Zero(t, r.cloud.Calls(fakeprovider.Create))
}

func TestAStaleCacheDoesNotEndAMachineOfTheSameName(t *testing.T) {
	r := newRig(t)
	r.add("m")
	r.expect("m", "WaitingForAgent")
	r.stale = managed("Launched")
	r.stale.Spec.ProviderRef.Name = "cloud"
	r.stale.ObjectMeta = metav1.ObjectMeta{Namespace: "team", Name: "m", UID: "old", Finalizers: []string{machine.Finalizer}, DeletionTimestamp: new(metav1.Now())}
	r.expect("m", "WaitingForAgent")
	assert.Zero(t, r.cloud.Calls(fakeprovider.Get)+r.cloud.Calls(fakeprovider.Delete))
}

func TestOnlyAnUnbrokenRunOfNotFoundMeansGone(t *testing.T) {
	r := newRig(t)
	settle := settings.Default().Machines.NotFoundSettle
	m := r.add("m")
	r.expect("m", "WaitingForAgent")
	r.cloud.Vanish("m")
	require.NoError(t, r.api.Delete(t.Context(), m))
	r.expect("m", "InstanceNotFound")
	r.time.Step(settle)
	r.fail(fakeprovider.Get, providerapi.Errorf(providerapi.CodeInternal, "on fire"))
	r.time.Step(r.expect("m", "ProviderInternal"))
	r.cloud.SetHook(nil)
	r.expect("m", "InstanceNotFound")
	r.time.Step(settle)
	r.expect("m", "gone")
}

func TestTheStatusListsANodeOnlyOnceItIsClaimed(t *testing.T) {
	r := newRig(t)
	m := r.add("m")
	unlaunched := m.DeepCopy()
	r.expect("m", "WaitingForAgent")
	require.NoError(t, r.api.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}, Spec: corev1.NodeSpec{ProviderID: fakeprovider.ProviderID("m")}}))
	listed := func() []string {
		r.expect("m", "WaitingForAgent")
		require.NoError(t, r.api.Get(t.Context(), client.ObjectKeyFromObject(m), m))
		return m.Status.Nodes
	}
	r.stale = unlaunched
	assert.Empty(t, listed())
	r.stale = nil
	assert.Equal(t, []string{"n"}, listed())
}
