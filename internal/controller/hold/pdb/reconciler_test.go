package pdb

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
	"github.com/holdfast-operator/holdfast/watchers"
)

// fixture is one pod, and the reconciler's watcher.
type fixture struct {
	*fakepods.Cluster
	t     *testing.T
	r     *Reconciler
	pod   *corev1.Pod
	seen  hold.Observation
	polls int
}

func newFixture(t *testing.T, pod *corev1.Pod) *fixture {
	f := &fixture{Cluster: fakepods.New(t, pod), t: t, pod: pod}
	f.r = &Reconciler{
		client: f.Client, live: f.Client, cache: f.Cache, watcher: f, recorder: events.NewRecorder(f, "Hold"), held: newHeldPods(f.Clock), clock: f.Clock,
		departed: utilcache.NewExpiring(),
	}
	return f
}

func (f *fixture) Get(*corev1.Pod) hold.Observation { return f.seen }
func (f *fixture) Running() bool                    { return true }
func (f *fixture) PollNow(*corev1.Pod)              { f.polls++ }
func (f *fixture) PollKey(reconcile.Request) bool   { f.polls++; return true }

func (f *fixture) reconcile() reconcile.Result {
	f.t.Helper()
	result, err := f.r.Reconcile(f.t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(f.pod)})
	require.NoError(f.t, err)
	return result
}

func (f *fixture) budgets() int {
	f.t.Helper()
	var list policyv1.PodDisruptionBudgetList
	require.NoError(f.t, f.API.List(f.t.Context(), &list))
	return len(list.Items)
}

// budgetsAfter reconciles with that observation and a fresh cache, and counts the budgets.
func (f *fixture) budgetsAfter(seen hold.Observation) int {
	f.t.Helper()
	f.Sync()
	f.seen = seen
	f.reconcile()
	return f.budgets()
}

func (f *fixture) held() bool {
	return podstatus.IsTrue(fakepods.Get(f.Cluster, f.pod), hold.ConditionHeld)
}

func TestTheBudgetFollowsTheLatestObservation(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	assert.Equal(t, 0, f.budgetsAfter(hold.Observation{}), "an event alone holds nothing")
	assert.Equal(t, 1, f.budgetsAfter(f.InUse()))
	assert.Equal(t, 1, f.budgetsAfter(f.InUse()), "a repeated event changes nothing")

	unreachable := f.Unreachable(watchers.Present)
	f.Clock.Step(10*time.Minute - time.Second)
	assert.Equal(t, 1, f.budgetsAfter(unreachable))
	f.Clock.Step(time.Second)
	assert.Equal(t, 0, f.budgetsAfter(unreachable))
	assert.Equal(t, []string{
		"Held: Evictions are refused, in use: local user ann has a terminal open",
		"TrackerUnreachable: Cannot tell whether the pod is in use: no route",
		"Released: The hold has ended: the tracker has not answered for holds.unknownTimeout (10m0s)",
	}, f.Events())
}

func TestUnderARateAFailedProbeOfAHeldPodIsRetriedAheadOfTheSweep(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	require.Equal(t, 1, f.budgetsAfter(f.InUse()))
	failed := f.Unreachable(watchers.Present)
	f.Clock.Step(time.Minute)
	require.Equal(t, 1, f.budgetsAfter(failed))
	require.Zero(t, f.polls, "with no rate, the next sweep comes soon enough")

	f.Configure("watchers: {tty: {rate: 1}}")
	f.r.cache = f.Cache
	f.Sync()
	assert.Equal(t, 150*time.Second, f.reconcile().RequeueAfter)
	assert.Equal(t, 1, f.polls)
	require.Equal(t, 1, f.budgetsAfter(f.InUse()))
	assert.Equal(t, 1, f.polls)
}

func TestTheBudgetIsCreatedOnceAndBeforeTheCondition(t *testing.T) {
	f := newFixture(t, fakepods.Pod("dev"))
	f.seen = f.InUse()
	assert.Equal(t, reconcile.Result{RequeueAfter: time.Second, Priority: new(protectedPriority)}, f.reconcile())
	assert.False(t, f.held())

	f.reconcile() // The cache does not show the budget yet.
	assert.Equal(t, 1, f.budgets())
	assert.True(t, f.held())
}

func TestOnlyAnOptOutThatTheAPIServerConfirmsEndsAHold(t *testing.T) {
	set := fakepods.Set("db", 1)
	f := newFixture(t, fakepods.PodOf(set, 0, "new"))
	require.NoError(t, f.API.Create(t.Context(), set)) // It is in neither cache.
	f.seen = f.InUse()
	f.reconcile()
	require.Equal(t, 1, f.budgets())
	f.reconcile()
	f.Events()

	f.Patch(set, `{"metadata": {"labels": null}}`)
	assert.Equal(t, 0, f.budgetsAfter(f.InUse()))
	assert.False(t, hold.Enrolled(fakepods.Get(f.Cluster, f.pod)))
	assert.Equal(t, []string{"Released: The hold has ended: the pod is no longer opted in"}, f.Events())
}
