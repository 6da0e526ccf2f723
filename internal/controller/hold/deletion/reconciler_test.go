package deletion

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
	"github.com/holdfast-operator/holdfast/watchers"
)

// fixture is a guarded pod whose hold is not recorded, and for which a delete has been refused.
type fixture struct {
	*fakepods.Cluster
	t    *testing.T
	r    *reconciler
	pod  *corev1.Pod
	seen hold.Observation
}

func newFixture(t *testing.T, deletion hold.Deletion) *fixture {
	pod := fakepods.PodOf(fakepods.Set("db", 1), 0, "old")
	pod.Labels[hold.LabelProtect] = "all"
	f := &fixture{Cluster: fakepods.New(t, pod, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fakepods.Namespace}}), t: t, pod: pod}
	f.r = &reconciler{
		client: f.Client, live: f.Client, cache: f.Cache, watcher: f, recorder: events.NewRecorder(f, "Delete"), clock: f.Clock, watchedSince: sync.OnceValue(f.Clock.Now),
	}
	patch := podstatus.NewPatch(fakepods.Get(f.Cluster, pod))
	hold.RecordDeletion(patch, pod, deletion, f.Clock.Now(), f.Clock.Now())
	require.NoError(t, patch.Apply(t.Context(), f.Client))
	f.seen = f.Idle()
	return f
}

func (f *fixture) Get(*corev1.Pod) hold.Observation                      { return f.seen }
func (f *fixture) Refresh(context.Context, *corev1.Pod) hold.Observation { return f.seen }

// after reconciles once that time has passed, and says what has become of the pod.
func (f *fixture) after(d time.Duration) string {
	f.t.Helper()
	f.Clock.Step(d)
	f.Sync()
	_, err := f.r.Reconcile(f.t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(f.pod)})
	require.NoError(f.t, err)
	var pod corev1.Pod
	if apierrors.IsNotFound(f.API.Get(f.t.Context(), client.ObjectKeyFromObject(f.pod), &pod)) {
		return "deleted"
	} else if waits(&pod) {
		return "waits"
	}
	return "cancelled"
}

func TestADeleteThatIsNotRepeatedIsForgottenAndNeverCarriedOut(t *testing.T) {
	for by, patience := range map[string]time.Duration{"ann": 2 * time.Minute, "job/train": 2 * time.Minute, "system:serviceaccount:ci:operator": 30 * time.Minute} {
		f := newFixture(t, hold.Deletion{Cause: hold.CauseDelete, By: by})
		assert.Equal(t, "waits", f.after(0), by)
		assert.Equal(t, "waits", f.after(patience), by)
		assert.Equal(t, "cancelled", f.after(time.Minute), by)
	}
}

func TestAPodThatAStalledRolloutDoesNotRemoveIsHeldAgain(t *testing.T) {
	f := newFixture(t, hold.Deletion{Cause: hold.CauseRollout, By: "statefulset/db"})
	set := fakepods.Set("db", 1)
	set.Spec.UpdateStrategy.Type = ""
	require.NoError(t, f.API.Create(t.Context(), set))
	assert.Equal(t, "waits", f.after(time.Hour+overdue))
	assert.Equal(t, "cancelled", f.after(time.Second))
}

func TestOptingOutDoesNotCancelADeadline(t *testing.T) {
	f := newFixture(t, hold.Deletion{Cause: hold.CauseDelete, By: "ann"})
	f.Patch(f.pod, `{"metadata": {"labels": {"holdfast.dev/protect": "false"}}}`)
	pod := fakepods.Get(f.Cluster, f.pod)
	patch := podstatus.NewPatch(pod)
	hold.Withdraw(patch, pod, hold.Wanted(pod))
	require.NoError(t, patch.Apply(t.Context(), f.Client))
	assert.Equal(t, "waits", f.after(0))
}

func TestThePodOfADeletedOwnerGoesOnlyOnceItIsSeenIdle(t *testing.T) {
	f := newFixture(t, hold.Deletion{Cause: hold.CauseOwnerDeleted, By: "statefulset/db"})
	f.seen = f.InUse()
	assert.Equal(t, "waits", f.after(0))
	f.seen = f.Unreachable(watchers.Absent)
	assert.Equal(t, "waits", f.after(time.Minute))
	f.seen = f.Idle()
	assert.Equal(t, "deleted", f.after(0))
	assert.Equal(t, []string{"Deleted: The hold has ended, so holdfast deleted the pod to complete the deletion of statefulset/db"}, f.Events())
}

func TestAPodIsNotDeletedOnAnOutdatedRecord(t *testing.T) {
	f := newFixture(t, hold.Deletion{Cause: hold.CauseOwnerDeleted, By: "statefulset/db"})
	f.Patch(f.pod, `{"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "a new one", "controller": true}]}}`)
	assert.Equal(t, "cancelled", f.after(0))

	f = newFixture(t, hold.Deletion{Cause: hold.CauseOwnerDeleted, By: "statefulset/db"})
	require.NoError(t, f.API.Create(t.Context(), fakepods.Set("db", 1)))
	assert.Equal(t, "cancelled", f.after(0))

	assert.Equal(t, "cancelled", newFixture(t, hold.Deletion{Cause: hold.CauseNamespaceDeleted, By: "namespace/team"}).after(0))
}

func TestOnlyTheRemovalOfAHeldPodIsALoss(t *testing.T) {
	f := newFixture(t, hold.Deletion{Cause: hold.CauseDelete, By: "ann"})
	lost := func(change func(*corev1.Pod)) []string {
		after := f.pod.DeepCopy()
		change(after)
		f.r.reportLoss(t.Context(), f.pod, after)
		return f.Events()
	}
	deleted := func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }
	assert.Empty(t, lost(deleted))

	f.seen = f.InUse()
	assert.Equal(t, []string{"RemovedWhileHeld: The pod was removed by a delete while it was held, in use: local user ann has a terminal open"}, lost(deleted))
	assert.Empty(t, lost(func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }), "its containers ended by themselves")
	assert.Contains(t, lost(func(pod *corev1.Pod) {
		pod.Status.Phase = corev1.PodFailed
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet}}
	})[0], "by its kubelet")
}
