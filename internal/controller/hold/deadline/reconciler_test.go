package deadline

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/apps"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/slots"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
	"github.com/holdfast-operator/holdfast/watchers"
)

const (
	cordon   = `{"spec": {"unschedulable": true}}`
	uncordon = `{"spec": {"unschedulable": false, "taints": null}}`
)

// fixture is a held pod with one terminal, and its node.
type fixture struct {
	*fakepods.Cluster
	t       *testing.T
	r       *reconciler
	pod     *corev1.Pod
	node    *corev1.Node
	seen    hold.Observation
	told    []trackerapi.Warning
	tellErr error
	// denied are the terminals that cannot be written.
	denied []trackerapi.WarnFailure

	notices   []apps.Notice
	notifyErr error
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, pod: fakepods.Pod("dev"), node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}}}
	f.pod.Status.Conditions = append(f.pod.Status.Conditions, corev1.PodCondition{Type: hold.ConditionHeld, Status: corev1.ConditionTrue})
	f.Cluster = fakepods.New(t, f.pod, f.node)
	f.seen = hold.Observation{State: watchers.Present, Last: watchers.Present}
	f.login()
	f.Clock.Step(time.Minute)
	f.restart()
	return f
}

func (f *fixture) restart() {
	f.r = &reconciler{
		client: f.Client, cache: f.Cache, recorder: events.NewRecorder(f, "Drain"), clock: f.Clock, slots: slots.New(workers, workersPerNamespace),
		notifyRecorder: events.NewRecorder(f, "Notify"),
		notify: func(_ context.Context, _ *corev1.Pod, _ hold.Endpoint, notice apps.Notice) error {
			if f.notifyErr == nil {
				f.notices = append(f.notices, notice)
			}
			return f.notifyErr
		},
		lastSeen: func(*corev1.Pod) hold.Observation { return f.seen },
		tell: func(_ context.Context, _ *corev1.Pod, warning trackerapi.Warning) (trackerapi.WarnResult, error) {
			if f.tellErr == nil {
				f.told = append(f.told, warning)
			}
			return trackerapi.WarnResult{Failures: f.denied}, f.tellErr
		},
	}
}

func (f *fixture) login() {
	f.seen.Value = append(f.seen.Value, watchers.Session{Kind: watchers.SessionTerminal, Terminal: fmt.Sprint("pts/", len(f.seen.Value)), Since: f.Clock.Now()})
}

func (f *fixture) edit(change func(*podstatus.Patch, *corev1.Pod)) {
	f.t.Helper()
	pod := fakepods.Get(f.Cluster, f.pod)
	patch := podstatus.NewPatch(pod)
	change(patch, pod)
	require.NoError(f.t, patch.Apply(f.t.Context(), f.Client))
}

// evict records a first refused eviction, as the webhook does.
func (f *fixture) evict() {
	f.edit(func(patch *podstatus.Patch, pod *corev1.Pod) {
		patch.SetCondition(hold.StartDrain(pod, fakepods.Get(f.Cluster, f.node), "drainer", f.Clock.Now()))
	})
}

// after lets that time pass, reconciles until the pod stops changing, and returns the kinds of warning that were sent.
func (f *fixture) after(d time.Duration) (kinds []trackerapi.WarningKind) {
	f.t.Helper()
	f.Clock.Step(d)
	f.told = nil
	for version := ""; version != fakepods.Get(f.Cluster, f.pod).ResourceVersion; {
		version = fakepods.Get(f.Cluster, f.pod).ResourceVersion
		f.Sync()
		_, err := f.r.Reconcile(f.t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(f.pod)})
		require.NoError(f.t, err)
	}
	for _, warning := range f.told {
		kinds = append(kinds, warning.Kind)
	}
	return kinds
}

func (f *fixture) has(kind corev1.PodConditionType) bool {
	return podstatus.IsTrue(fakepods.Get(f.Cluster, f.pod), kind)
}

type kinds = []trackerapi.WarningKind

func TestOurOwnOutageDoesNotCountTowardsAbandoningADrain(t *testing.T) {
	f := newFixture(t)
	f.evict()
	f.after(10 * time.Minute)
	f.after(2*time.Minute + 30*time.Second) // drainAbandonedAfter, and the spacing of recorded attempts
	require.True(t, f.has(hold.ConditionDrain))

	assert.Equal(t, kinds{trackerapi.WarnCancelled}, f.after(time.Second))
	assert.False(t, f.has(hold.ConditionDrain))
	assert.False(t, f.has(hold.ConditionCancelled), "a lone eviction is no drain of the node that could return")
	assert.Equal(t, []string{"DrainCancelled: The drain deadline is cancelled: no eviction was tried for holds.drainAbandonedAfter (2m0s)"}, f.Events())
}

func TestSilenceCancelsNothingForHalfAnHourWhileTheNodeIsLeaving(t *testing.T) {
	taint := func(key string) string {
		return `{"spec": {"taints": [{"key": "` + key + `", "effect": "NoSchedule"}]}}`
	}
	for _, leave := range []string{cordon, taint("karpenter.sh/disrupted"), taint("ToBeDeletedByClusterAutoscaler"), taint("holdfast.dev/terminating"), "delete"} {
		f := newFixture(t)
		f.evict() // Before the node shows anything.
		if leave == "delete" {
			f.Patch(f.node, `{"metadata": {"finalizers": ["karpenter.sh/termination"]}}`)
			require.NoError(t, f.API.Delete(t.Context(), f.node))
		} else {
			f.Patch(f.node, leave)
		}
		f.after(0)
		f.after(30 * time.Minute)
		assert.True(t, f.has(hold.ConditionDrain), leave)
		f.after(time.Minute)
		assert.False(t, f.has(hold.ConditionDrain), leave)
		assert.True(t, f.has(hold.ConditionCancelled), leave)
	}
}

func TestRemovingAnAutoscalersTaintCancels(t *testing.T) {
	f := newFixture(t)
	f.Patch(f.node, `{"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}}`)
	f.evict()
	f.Patch(f.node, uncordon)
	f.after(0)
	assert.Equal(t, []string{"DrainCancelled: The drain deadline is cancelled: node worker is no longer being removed"}, f.Events())
}

// cancelOnce is kured's first round.
func (f *fixture) cancelOnce() {
	f.Patch(f.node, cordon)
	f.evict()
	assert.Equal(f.t, kinds{trackerapi.WarnDrain}, f.after(0))
	f.Patch(f.node, uncordon)
	assert.Equal(f.t, kinds{trackerapi.WarnCancelled}, f.after(5*time.Minute))
	assert.False(f.t, f.has(hold.ConditionDrain))
	assert.Equal(f.t, []string{"DrainCancelled: The drain deadline is cancelled: node worker was uncordoned"}, f.Events())
}

func TestADrainThatReturnsKeepsItsDeadlineThroughLaterUncordons(t *testing.T) {
	f := newFixture(t)
	f.cancelOnce()
	f.after(23 * time.Hour)
	f.Patch(f.node, cordon)
	f.evict()
	assert.Equal(t, kinds{trackerapi.WarnReturned}, f.after(0))
	assert.Equal(t, 3600, f.told[0].SecondsLeft)

	f.Patch(f.node, uncordon)
	assert.Empty(t, f.after(5*time.Minute))
	assert.Equal(t, kinds{trackerapi.WarnReturned}, f.after(51*time.Minute), "the final warning")
	assert.Equal(t, kinds{trackerapi.WarnExpired}, f.after(5*time.Minute))
	assert.Empty(t, f.after(22*time.Hour))
	assert.True(t, f.has(hold.ConditionDrain))

	assert.Equal(t, kinds{trackerapi.WarnCancelled}, f.after(2*time.Hour), "it has stayed away for a day")
	assert.False(t, f.has(hold.ConditionCancelled))
}

func TestADrainAfterMoreThanADayIsAFirstOne(t *testing.T) {
	f := newFixture(t)
	f.cancelOnce()
	f.after(24 * time.Hour)
	assert.False(t, f.has(hold.ConditionCancelled))
	f.cancelOnce()
}

func TestAReturnedDrainDoesNotOutlastItsHold(t *testing.T) {
	f := newFixture(t)
	f.cancelOnce()
	f.Patch(f.node, cordon)
	f.evict()
	f.Patch(f.node, uncordon)
	f.after(0)
	f.edit(func(patch *podstatus.Patch, _ *corev1.Pod) { // as the PDB reconciler does
		patch.SetCondition(corev1.PodCondition{Type: hold.ConditionHeld, Status: corev1.ConditionFalse, Reason: hold.ReasonIdle})
		patch.RemoveCondition(hold.ConditionCancelled)
	})
	f.after(0)
	assert.False(t, f.has(hold.ConditionDrain))
	assert.False(t, f.has(hold.ConditionCancelled))
}

func TestACancellationIsAnnouncedOnceTheTrackerAnswers(t *testing.T) {
	f := newFixture(t)
	f.Patch(f.node, cordon)
	f.evict()
	f.after(0)
	f.Patch(f.node, uncordon)
	f.tellErr = errors.New("connection refused")
	f.after(0)
	assert.False(t, f.has(hold.ConditionDrain), "the cancellation does not wait")

	f.tellErr = nil
	assert.Equal(t, kinds{trackerapi.WarnCancelled}, f.after(warnRetry))
	assert.False(t, f.has(hold.ConditionWarned))
}

func TestOnlyATerminalThatMissedTheWarningGetsItAgain(t *testing.T) {
	f := newFixture(t)
	f.Patch(f.node, cordon)
	f.evict()
	f.after(0)
	f.restart()
	assert.Empty(t, f.after(time.Second))

	for _, name := range []string{"pts/1", "pts/2"} { // Both begin within one second.
		f.login()
		require.Equal(t, kinds{trackerapi.WarnDrain}, f.after(0))
		assert.Equal(t, []string{name}, f.told[0].Terminals)
		assert.Empty(t, f.after(0))
	}

	f.edit(func(patch *podstatus.Patch, pod *corev1.Pod) {
		hold.RecordVisit(patch, pod, hold.Visit{Verb: "attach", TTY: true, At: f.Clock.Now()})
	})
	assert.Empty(t, f.after(0), "the attach has not connected yet")
	require.Equal(t, kinds{trackerapi.WarnDrain}, f.after(attachDelay))
	assert.Empty(t, f.told[0].Terminals)
	assert.Empty(t, f.after(time.Second))
	require.Equal(t, kinds{trackerapi.WarnDrain}, f.after(slowAttachDelay), "on a slow node it has connected only now")
	assert.Empty(t, f.after(slowAttachDelay))
}

func TestANamespaceWhoseTrackersHangKeepsOnlyItsOwnPodsWaiting(t *testing.T) {
	f := newFixture(t)
	f.evict()
	var release func()
	for range workersPerNamespace {
		require.NotNil(t, f.r.slots.Try("hostile"))
		release = f.r.slots.Try(fakepods.Namespace)
	}
	f.Calls.Store(0)
	assert.Empty(t, f.after(0))
	assert.Zero(t, f.Calls.Load())

	release()
	assert.Equal(t, kinds{trackerapi.WarnDrain}, f.after(0))
}

// countingQueue counts the requests that are not delayed.
type countingQueue struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	now, later int
}

func (q *countingQueue) Add(reconcile.Request)                     { q.now++ }
func (q *countingQueue) AddAfter(reconcile.Request, time.Duration) { q.later++ }

func TestATrackerCannotCauseAReconcileWithEveryPoll(t *testing.T) {
	f, queue := newFixture(t), &countingQueue{}
	changed := func() {
		f.r.sessionsChanged(t.Context(), event.TypedGenericEvent[*podcache.Record]{Object: podcache.NewRecord(f.pod)}, queue)
	}
	changed()
	assert.Zero(t, *queue, "the pod has no deadline")

	f.evict()
	f.Sync()
	for range 100 {
		changed()
	}
	assert.Equal(t, countingQueue{now: newsBurst, later: 100 - newsBurst}, *queue)
}

func TestAnExpiredHoldThatGoesIdleIsNotCalledCancelled(t *testing.T) {
	f := newFixture(t)
	f.edit(func(patch *podstatus.Patch, _ *corev1.Pod) {
		patch.SetCondition(corev1.PodCondition{Type: hold.ConditionHeld, Status: corev1.ConditionFalse, Reason: hold.ReasonIdle})
		patch.SetCondition(corev1.PodCondition{Type: hold.ConditionWarned, Status: corev1.ConditionTrue, Reason: hold.ReasonExpired})
	})
	assert.Empty(t, f.after(0))
	assert.False(t, f.has(hold.ConditionWarned))
}
