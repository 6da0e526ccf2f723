package updater

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/evict"
	"github.com/holdfast-operator/holdfast/internal/kube/slots"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
	"github.com/holdfast-operator/holdfast/watchers"
)

// fixture is a set "db" of two pods, and the updater's watcher and Eviction API.
type fixture struct {
	*fakepods.Cluster
	t    *testing.T
	r    *Reconciler
	set  *appsv1.StatefulSet
	pods []*corev1.Pod
	// polled is what the last poll saw, and probed is what a new probe would see. Other pods are idle.
	polled, probed map[string]hold.Observation
	evicted        []string
	evictErr       error
	told           chan trackerapi.Warning
}

func newFixture(t *testing.T, revision string) *fixture {
	set := fakepods.Set("db", 2)
	f := &fixture{
		t: t, set: set, pods: []*corev1.Pod{fakepods.PodOf(set, 0, revision), fakepods.PodOf(set, 1, revision)},
		polled: map[string]hold.Observation{}, probed: map[string]hold.Observation{},
	}
	f.Cluster = fakepods.New(t, set, f.pods[0], f.pods[1])
	f.r = &Reconciler{
		client: f.Client, cache: f.Cache, watcher: f, evict: f.evict, recorder: events.NewRecorder(f, "Rollout"), clock: f.Clock,
		tell: f.tell, groups: slots.New(workers, 1),
	}
	f.told = make(chan trackerapi.Warning, 10)
	return f
}

func (f *fixture) Get(pod *corev1.Pod) hold.Observation {
	if seen, found := f.polled[pod.Name]; found {
		return seen
	}
	return f.Idle()
}

func (f *fixture) Refresh(_ context.Context, pod *corev1.Pod) hold.Observation {
	if seen, found := f.probed[pod.Name]; found {
		return seen
	}
	return f.Get(pod)
}

func (f *fixture) tell(_ context.Context, _ *corev1.Pod, warning trackerapi.Warning) (trackerapi.WarnResult, error) {
	f.told <- warning
	return trackerapi.WarnResult{}, nil
}

func (f *fixture) evict(ctx context.Context, pod *corev1.Pod) error {
	if f.evictErr != nil {
		return f.evictErr
	}
	f.evicted = append(f.evicted, pod.Name)
	return f.API.Delete(ctx, pod)
}

func (f *fixture) try() (reconcile.Result, error) {
	return f.r.Reconcile(f.t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(f.set)})
}

// reconcile returns the wait until the next reconcile.
func (f *fixture) reconcile() time.Duration {
	f.t.Helper()
	result, err := f.try()
	require.NoError(f.t, err)
	return result.RequeueAfter
}

// recreate does the StatefulSet controller's part after an eviction.
func (f *fixture) recreate(ordinal int) {
	f.t.Helper()
	require.NoError(f.t, f.API.Create(f.t.Context(), fakepods.PodOf(f.set, ordinal, "new")))
	f.Sync()
}

func TestPodsAreReplacedOneAtATimeFromTheHighestOrdinal(t *testing.T) {
	f := newFixture(t, "old")
	f.reconcile()
	assert.Equal(t, staleRetry, f.reconcile(), "the cache does not show the eviction yet")
	f.Sync()
	f.reconcile()
	require.Equal(t, []string{"db-1"}, f.evicted)

	f.recreate(1)
	f.reconcile()
	f.recreate(0)
	f.reconcile()
	f.Sync()
	f.reconcile()
	assert.Equal(t, []string{
		"Evicted: Evicted pod db-1 to update it to revision new",
		"RolloutWaiting: Waiting: pod db-1 does not exist yet",
		"Evicted: Evicted pod db-0 to update it to revision new",
		"RolloutComplete: All pods run revision new",
	}, f.Events())
	assert.Equal(t, "new", fakepods.Get(f.Cluster, f.set).Status.CurrentRevision)
}

func TestAHeldPodIsSkippedUntilItIsIdle(t *testing.T) {
	f := newFixture(t, "old")
	f.polled["db-1"] = f.InUse()
	f.reconcile()
	f.recreate(0)
	f.reconcile()
	require.Equal(t, []string{"db-0"}, f.evicted)
	assert.Equal(t, []string{
		"RolloutWaiting: Waiting: pod db-1 is held: in use: local user ann has a terminal open",
		"Evicted: Evicted pod db-0 to update it to revision new",
	}, f.Events())

	f.polled["db-1"] = f.Idle()
	f.reconcile()
	assert.Equal(t, []string{"db-0", "db-1"}, f.evicted)
}

func TestAnUnreachablePodIsEvictedOnlyAfterUnknownTimeout(t *testing.T) {
	f := newFixture(t, "old")
	f.polled["db-0"], f.polled["db-1"] = f.InUse(), f.Unreachable(watchers.Absent)
	assert.Equal(t, 10*time.Minute, f.reconcile())
	f.Clock.Step(10*time.Minute - time.Second)
	assert.Equal(t, time.Second, f.reconcile())
	require.Empty(t, f.evicted)

	f.Clock.Step(time.Second)
	f.reconcile()
	assert.Equal(t, []string{"db-1"}, f.evicted)
}

func TestNothingIsEvictedIfALiveCheckContradictsTheCache(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"someone has logged in":   func(f *fixture) { f.probed["db-1"] = f.InUse() },
		"the tracker has stopped": func(f *fixture) { f.probed["db-1"] = f.Unreachable(watchers.Absent) },
		"the set has opted out":   func(f *fixture) { f.Patch(f.set, `{"metadata": {"labels": null}}`) },
		"another pod has gone":    func(f *fixture) { require.NoError(f.t, f.API.Delete(f.t.Context(), f.pods[0])) },
		"the pod has been replaced": func(f *fixture) {
			replacement := fakepods.PodOf(f.set, 1, "old")
			replacement.UID = "another"
			require.NoError(f.t, errors.Join(f.API.Delete(f.t.Context(), f.pods[1]), f.API.Create(f.t.Context(), replacement)))
		},
		"the set opts out while a pod in use is checked": func(f *fixture) {
			f.probed["db-1"] = f.InUse()
			f.Fail = func(verb string, _ runtime.Object) error {
				if verb == "list" {
					f.Patch(f.set, `{"metadata": {"labels": null}}`)
					f.Sync()
				}
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "old")
			change(f)
			assert.Equal(t, staleRetry, f.reconcile())
			assert.Empty(t, f.evicted)
		})
	}
}

func TestNothingIsEvictedIfALiveCheckFails(t *testing.T) {
	f, down := newFixture(t, "old"), errors.New("the API server is down")
	f.Fail = func(string, runtime.Object) error { return down }
	_, err := f.try()
	assert.ErrorIs(t, err, down)
	assert.Empty(t, f.evicted)
}

func TestARefusedEvictionIsReportedOnceAndRetried(t *testing.T) {
	f := newFixture(t, "old")
	f.evictErr = &evict.RefusedError{Why: "the budget quorum needs 2 healthy pods"}
	assert.Equal(t, refusedRetry, f.reconcile())
	assert.Equal(t, refusedRetry, f.reconcile())
	assert.Equal(t, []string{"EvictionRefused: Pod db-1 could not be evicted: the budget quorum needs 2 healthy pods"}, f.Events())
}

func TestOnlyAnOptedInOnDeleteSetIsRolled(t *testing.T) {
	for patch, warnings := range map[string]int{
		`{"metadata": {"labels": {"holdfast.dev/protect": "false"}}}`: 0,
		`{"spec": {"updateStrategy": {"type": "RollingUpdate"}}}`:     1,
	} {
		f := newFixture(t, "old")
		f.Patch(f.set, patch)
		f.Sync()
		f.reconcile()
		f.reconcile()
		assert.Empty(t, f.evicted, patch)
		assert.Len(t, f.Events(), warnings, patch)
	}
}

func TestARolloutThatEndedDuringARestartIsCompletedOnce(t *testing.T) {
	f := newFixture(t, "new")
	f.reconcile()
	assert.Equal(t, []string{"RolloutComplete: All pods run revision new"}, f.Events())

	f.Sync()
	f.Calls.Store(0)
	f.reconcile()
	assert.Empty(t, f.Events())
	assert.Zero(t, f.Calls.Load())
}
