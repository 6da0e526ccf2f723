package pdb

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
)

// depart tells the reconciler that its pod, or an earlier one of that name, has left the cache while being deleted.
func (f *fixture) depart() {
	last := f.pod.DeepCopy()
	last.DeletionTimestamp = new(metav1.NewTime(f.Clock.Now()))
	f.r.noteDeparture(podcache.NewRecord(last), nil)
}

func (f *fixture) callsOfAReconcile() int32 {
	f.Sync()
	before := f.Calls.Load()
	f.reconcile()
	return f.Calls.Load() - before
}

func TestOnlyAPodThatMayStillExistIsRead(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	record := podcache.NewRecord(f.pod)
	require.NoError(t, f.API.Delete(t.Context(), f.pod))

	f.depart()
	assert.Zero(t, f.callsOfAReconcile())

	f.r.noteDeparture(nil, record)
	f.r.noteDeparture(record, nil)
	assert.EqualValues(t, 1, f.callsOfAReconcile(), "its successor may only have lost the label")
}

func TestAPredecessorsDeletionDoesNotTakeTheBudgetOfAPodThatLostItsLabel(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	f.depart()
	require.Equal(t, 1, f.budgetsAfter(f.InUse()))

	f.Patch(f.pod.DeepCopy(), `{"metadata": {"labels": {"`+hold.LabelPodUID+`": null}}}`)
	assert.Equal(t, 1, f.budgetsAfter(f.InUse()))
}
