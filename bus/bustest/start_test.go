package bustest_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/watchers"
)

// slowPoller runs only after a delay.
type slowPoller struct {
	watchers.Watcher
	delay   time.Duration
	running atomic.Bool
}

func (p *slowPoller) Running() bool { return p.running.Load() }

func (*slowPoller) NeedLeaderElection() bool { return true }

func (p *slowPoller) Start(ctx context.Context) error {
	select {
	case <-time.After(p.delay):
		p.running.Store(true)
	case <-ctx.Done():
	}
	return nil
}

// newOtherManager returns a manager that bustest cannot see into. With a lock, it takes part in an election.
func newOtherManager(t *testing.T, lock resourcelock.Interface) manager.Manager {
	mgr, err := manager.New(&rest.Config{Host: "http://bustest.invalid", Transport: http.NewFileTransport(http.Dir(t.TempDir()))}, manager.Options{
		Logger:         logr.Discard(),
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Controller:     config.Controller{SkipNameValidation: new(true)},
		LeaderElection: lock != nil, LeaderElectionResourceLockInterface: lock,
	})
	require.NoError(t, err)
	return mgr
}

// takenLock is a lock that another replica holds for a year.
type takenLock struct{ resourcelock.Interface }

func (takenLock) Identity() string { return "standby" }
func (takenLock) Describe() string { return "taken" }
func (takenLock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &resourcelock.LeaderElectionRecord{HolderIdentity: "leader", LeaseDurationSeconds: 365 * 24 * 3600}, []byte("leader"), nil
}

func TestStartWaitsForPollersAndControllersThroughAWrapper(t *testing.T) {
	for _, delays := range [][2]time.Duration{{time.Second, 0}, {0, 300 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			mgr, poller := struct{ manager.Manager }{bustest.NewManager(t)}, &slowPoller{delay: delays[0]}
			var watching atomic.Bool
			require.NoError(t, mgr.Add(poller))
			require.NoError(t, builder.ControllerManagedBy(mgr).Named("slow").WatchesRawSource(
				source.Func(func(context.Context, workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
					time.Sleep(delays[1])
					watching.Store(true)
					return nil
				})).Complete(&requestLog{}))
			bustest.Start(t, mgr)
			assert.True(t, poller.Running())
			assert.True(t, watching.Load())
		})
	}
}

func TestStartStopsWaitingWhenTheManagerFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, mgr, began := failures{t, make(chan string, 2)}, bustest.NewManager(t), time.Now()
		require.NoError(t, mgr.Add(&slowPoller{delay: time.Hour}))
		require.NoError(t, mgr.Add(manager.RunnableFunc(func(context.Context) error { return errors.New("broken") })))
		bustest.Start(f, mgr)
		require.Len(t, f.messages, 1)
		assert.Contains(t, <-f.messages, "broken")
		assert.Less(t, time.Since(began), time.Second, "on the bubble's clock")
	})
}

// job is a user's own runnable, whose Running means that it is busy.
type job struct{}

func (job) Start(ctx context.Context) error { <-ctx.Done(); return nil }
func (job) Running() bool                   { return false }

func TestStartDoesNotTakeAnyRunnableForAPoller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mgr, began := bustest.NewManager(t), time.Now()
		require.NoError(t, mgr.Add(job{}))
		bustest.Start(t, mgr)
		assert.Less(t, time.Since(began), time.Second, "on the bubble's clock")
	})
}

func TestStartLeavesSourcesThatWaitForTheTestButNotPollers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mgr, topic, observed, released := bustest.NewManager(t), newTopic(), echo(), make(chan struct{})
		gate := source.TypedFunc[string](func(context.Context, queue) error { <-released; return nil })
		control(t, mgr, observed, topic.Source("keys"), gate)
		for range 10 {
			control(t, mgr, quiet, gate)
		}
		poller, began := &slowPoller{delay: time.Second}, time.Now()
		require.NoError(t, mgr.Add(poller))
		bustest.Start(t, mgr)
		assert.True(t, poller.Running())
		assert.Less(t, time.Since(began), 2*time.Second, "on the bubble's clock")

		close(released)
		_, err := bustest.Inject(t, topic, observed, "key")
		assert.Equal(t, []string{"key"}, echoed(err))
	})
}

// notes records what Start logs.
type notes struct {
	testing.TB
	text string
}

func (n *notes) Logf(format string, args ...any) { n.text += fmt.Sprintf(format, args...) }

func TestStartLogsWhatDidNotStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged, mgr := &notes{TB: t}, bustest.NewManagerOn(t, newFakeClient(t).Build())
		require.NoError(t, mgr.Add(&slowPoller{delay: time.Hour}))
		type unknown struct{ corev1.Pod }
		require.NoError(t, builder.ControllerManagedBy(mgr).Named("lost").Watches(&unknown{}, &handler.EnqueueRequestForObject{}).Complete(&requestLog{}))
		bustest.Start(logged, mgr)
		assert.Contains(t, logged.text, "slowPoller is not running")
		assert.Contains(t, logged.text, `controller "lost" have not synced`)
	})
}

func TestStartWaitsForAnotherManagersElectionButNotForever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for lock, elected := range map[resourcelock.Interface]bool{nil: true, takenLock{}: false} {
			mgr, poller := newOtherManager(t, lock), &slowPoller{}
			require.NoError(t, mgr.Add(poller))
			bustest.Start(t, mgr)
			assert.Equal(t, elected, poller.Running())
		}
	})
}
