package reaper

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
)

func TestADeletionKeepsItsSlotUntilTheObjectHasGone(t *testing.T) {
	r := newRig(t)
	policy := r.start("p", "Tunnel", 2)
	a, b, c := r.create(r.marked("Tunnel", "a")), r.create(r.marked("Tunnel", "b")), r.create(r.marked("Tunnel", "c"))
	r.awaitDue()
	r.reconcile(b, a, c)
	assert.Equal(t, []string{"b", "a"}, r.deleted, "the watch has shown neither deletion yet")

	policy.index.Put(terminating(a))
	policy.index.Put(terminating(b))
	r.api.ClearActions()
	assert.Positive(t, r.reconcile(c).RequeueAfter)
	assert.Empty(t, r.api.Actions(), "waiting for a slot makes no request")
	count, first := policy.index.inFlight()
	assert.Equal(t, 2, count)
	assert.Equal(t, "edge/a", first)

	policy.index.Remove(kinds.KeyOf(a))
	r.reconcile(c)
	assert.Equal(t, []string{"b", "a", "c"}, r.deleted)
}

func TestARestartCountsTheMarkedObjectsThatAreBeingDeleted(t *testing.T) {
	r := newRig(t)
	policy := r.start("p", "Tunnel", 1)
	a, b, byOthers := r.marked("Tunnel", "a"), r.marked("Tunnel", "b"), r.marked("Tunnel", "by-others")
	byOthers.SetAnnotations(nil)
	r.create(terminating(a))
	r.create(terminating(b))
	r.create(terminating(byOthers))
	waiting := r.create(r.marked("Tunnel", "waiting"))
	r.awaitDue()
	assert.Equal(t, 2, slotsTaken(policy), "the count may exceed a limit that was lowered")

	policy.index.Remove(kinds.KeyOf(a))
	r.reconcile(waiting)
	assert.Empty(t, r.deleted)
	policy.index.Remove(kinds.KeyOf(b))
	r.reconcile(waiting)
	assert.Equal(t, []string{"waiting"}, r.deleted)
}

func TestAFailedDeletionReturnsItsSlot(t *testing.T) {
	r := newRig(t)
	policy := r.start("p", "Tunnel", 1)
	a := r.create(r.marked("Tunnel", "a"))
	r.awaitDue()
	r.refuseDelete = errors.New("a webhook said no")
	_, err := r.Reconcile(t.Context(), refOf(a))
	require.ErrorIs(t, err, r.refuseDelete)
	assert.Zero(t, slotsTaken(policy))
}

func TestADeletionThatOnlySeemedToFailKeepsItsSlot(t *testing.T) {
	r := newRig(t)
	policy := r.start("p", "Tunnel", 1)
	a := r.create(r.marked("Tunnel", "a"))
	require.True(t, policy.index.takeSlot(kinds.KeyOf(a), a.GetUID()))
	policy.index.Put(terminating(a))
	policy.index.returnSlot(kinds.KeyOf(a))
	assert.Equal(t, 1, slotsTaken(policy))
}

func TestADeletionNeedsASlotOfEveryMatchingPolicy(t *testing.T) {
	r := newRig(t)
	roomy, full := r.start("first", "Tunnel", 5), r.start("second", "Tunnel", 1)
	a, b := r.create(r.marked("Tunnel", "a")), r.create(r.marked("Tunnel", "b"))
	r.awaitDue()
	// b gets past the first check for a slot, and then another worker deletes a.
	s, err := r.observe(t.Context(), refOf(b), []*run{roomy, full})
	require.NoError(t, err)
	r.reconcile(a)
	retryAfter, _, err := r.remove(t.Context(), s)
	require.NoError(t, err)
	assert.Positive(t, retryAfter)
	assert.Equal(t, []string{"a"}, r.deleted)
	assert.Equal(t, 1, slotsTaken(roomy), "b has returned the slot that it did get")
}

func TestASlotBelongsToOneUID(t *testing.T) {
	r := newRig(t)
	policy := r.start("p", "Tunnel", 1)
	old, replacement := r.marked("Tunnel", "a"), r.marked("Tunnel", "a")
	key := kinds.KeyOf(old)
	assert.False(t, policy.index.takeSlot(key, old.GetUID()), "the watch has not shown it")
	policy.index.Put(old)
	require.True(t, policy.index.takeSlot(key, old.GetUID()))
	policy.index.Put(old)
	assert.Equal(t, 1, slotsTaken(policy), "a relist changes nothing")
	assert.True(t, policy.index.takeSlot(key, old.GetUID()), "a retry uses the same slot")

	policy.index.Put(replacement)
	assert.Zero(t, slotsTaken(policy))
	assert.False(t, policy.index.takeSlot(key, old.GetUID()))
}

func TestTheStatusIsWrittenWhenTheWatchChangesTheCount(t *testing.T) {
	r := newRig(t)
	index, changes := r.start("p", "Tunnel", 1).index, 0
	index.changed = func() { changes++ }
	a, b := r.marked("Tunnel", "a"), r.marked("Tunnel", "b")
	index.Put(b)
	index.Remove(kinds.KeyOf(b))
	index.Put(terminating(a))
	index.Put(terminating(a))
	assert.Equal(t, 1, changes)
	index.Remove(kinds.KeyOf(a))
	assert.Equal(t, 2, changes)
}

func TestConcurrentWorkersNeverExceedTheLimit(t *testing.T) {
	r := newRig(t)
	policy := r.start("p", "Tunnel", 3)
	var workers sync.WaitGroup
	var taken atomic.Int32
	for i := range 50 {
		obj := r.marked("Tunnel", strconv.Itoa(i))
		workers.Go(func() {
			policy.index.Put(obj)
			if policy.index.takeSlot(kinds.KeyOf(obj), obj.GetUID()) {
				taken.Add(1)
			}
		})
	}
	workers.Wait()
	assert.EqualValues(t, 3, taken.Load())
}
