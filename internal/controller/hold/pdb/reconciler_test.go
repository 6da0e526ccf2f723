package pdb_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/internal/controller/hold/pdb"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/watchers"
)

type scriptedWatcher struct {
	atomic.Pointer[hold.Observation]
}

func (w *scriptedWatcher) Get(*corev1.Pod) hold.Observation { return *w.Load() }
func (w *scriptedWatcher) PollNow(*corev1.Pod)              {}

// The observations are synthetic and the clock is fake, so ten minutes take no time.
func TestTheBudgetFollowsTheLatestObservation(t *testing.T) {
	ctx := t.Context()
	cluster, err := controlplane.Start(ctx, controlplane.Options{
		NoControllerManager: true, APIServerFlags: []string{"--disable-admission-plugins=ServiceAccount"},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	mgr, err := manager.New(cluster.Config, manager.Options{
		Cache: podcache.CacheOptions(nil), Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	require.NoError(t, err)

	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "dev", Labels: map[string]string{hold.LabelProtect: "true"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	require.NoError(t, mgr.GetClient().Create(ctx, pod))
	enrolment := podstatus.NewPatch(pod)
	enrolment.Label(hold.LabelPodUID, new(string(pod.UID)))
	require.NoError(t, enrolment.Apply(ctx, mgr.GetClient()))

	pods, err := podcache.New(ctx, mgr, settings.Fixed(settings.Default()), nil)
	require.NoError(t, err)
	watcher, clock := &scriptedWatcher{}, clocktesting.NewFakeClock(time.Now())
	watcher.Store(&hold.Observation{})
	topic := bus.NewObjectTopic[*corev1.Pod]("pods")
	reconciler := pdb.New(mgr, pods, watcher, clock, false)
	observed := bustest.Observe(reconciler)
	require.NoError(t, reconciler.Controller(mgr, topic).Complete(observed))
	bustest.Start(t, mgr)

	// budgetsAfter injects an event and counts the budgets once its reconcile has returned.
	budgetsAfter := func(seen hold.Observation) int {
		awaitCache(t, mgr, pod)
		watcher.Store(&seen)
		_, err := bustest.Inject(t, topic, observed, pod)
		require.NoError(t, err)
		var budgets policyv1.PodDisruptionBudgetList
		require.NoError(t, mgr.GetAPIReader().List(ctx, &budgets))
		return len(budgets.Items)
	}
	present := hold.Observation{State: watchers.Present, Last: watchers.Present, Since: clock.Now(), Value: []watchers.Session{{}}}
	unreachable := hold.Observation{Last: watchers.Present, Since: clock.Now(), Err: errors.New("no route")}

	assert.Equal(t, 0, budgetsAfter(hold.Observation{}), "an event alone holds nothing")
	assert.Equal(t, 1, budgetsAfter(present))
	assert.Equal(t, 1, budgetsAfter(present), "a repeated event changes nothing")
	clock.Step(10*time.Minute - time.Second)
	assert.Equal(t, 1, budgetsAfter(unreachable))
	clock.Step(time.Second)
	assert.Equal(t, 0, budgetsAfter(unreachable))
}

// awaitCache waits until the manager's cache has caught up with the pod and the budgets.
func awaitCache(t *testing.T, mgr manager.Manager, pod *corev1.Pod) {
	t.Helper()
	view := func(reader client.Reader) (string, int) {
		var current corev1.Pod
		var budgets policyv1.PodDisruptionBudgetList
		if errors.Join(reader.Get(context.Background(), client.ObjectKeyFromObject(pod), &current), reader.List(context.Background(), &budgets)) != nil {
			return "", 0
		}
		return current.ResourceVersion, len(budgets.Items)
	}
	require.Eventually(t, func() bool {
		cachedVersion, cachedBudgets := view(mgr.GetCache())
		version, budgets := view(mgr.GetAPIReader())
		return version != "" && cachedVersion == version && cachedBudgets == budgets
	}, time.Minute, 10*time.Millisecond)
}
