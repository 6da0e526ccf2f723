package bench

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

type (
	object       = *metav1.PartialObjectMetadata
	objectPoller = watchers.Poller[reconcile.Request, object, int64]
)

// outside is objects, and an outside system that answers at once with a number for each.
type outside struct {
	objects           []object
	byKey             map[reconcile.Request]object // stands for the cache
	calls, reconciles atomic.Int64
	// These do nothing unless a benchmark replaces them.
	read       func(object) int64
	reconciled func(object, int64)
}

func newOutside(n, perNamespace int) *outside {
	o := &outside{byKey: map[reconcile.Request]object{}, read: func(object) int64 { return 0 }, reconciled: func(object, int64) {}}
	for i := range n {
		obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			Namespace: fmt.Sprint("team-", i/perNamespace), Name: fmt.Sprint("object-", i), UID: uuid.NewUUID(), ResourceVersion: "1",
		}}
		o.objects, o.byKey[keyOf(obj)] = append(o.objects, obj), obj
	}
	return o
}

func keyOf(obj object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)}
}

// runUntilCleanup starts a controller or a poller.
func runUntilCleanup(b *testing.B, start func(context.Context) error) {
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	running.Go(func() { assert.NoError(b, start(log.IntoContext(b.Context(), logr.Discard()))) })
}

func (o *outside) control(b *testing.B, from source.Source, observe func(object) int64, result reconcile.Result) {
	c, err := controller.NewUnmanaged("bench", controller.Options{
		SkipNameValidation: new(true), Logger: logr.Discard(), MaxConcurrentReconciles: 64,
		Reconciler: reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
			obj := o.byKey[request]
			o.reconciled(obj, observe(obj))
			o.reconciles.Add(1)
			return result, nil
		}),
	})
	require.NoError(b, err)
	require.NoError(b, c.Watch(from))
	runUntilCleanup(b, c.Start)
}

// requeue polls in the usual way: each reconcile calls the outside system, and returns RequeueAfter.
func (o *outside) requeue(b *testing.B, interval time.Duration) {
	everyObject := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		for _, obj := range o.objects {
			queue.Add(keyOf(obj))
		}
		return nil
	})
	o.control(b, everyObject, func(obj object) int64 { o.calls.Add(1); return o.read(obj) }, reconcile.Result{RequeueAfter: interval})
}

// poller returns one that is not started. In bulk, it makes one call for each namespace.
func (o *outside) poller(b *testing.B, tuning watchers.Tuning, bulk bool) *objectPoller {
	config := watchers.Config[reconcile.Request, object, int64]{
		Name: "bench", Topic: bus.NewObjectTopic[object]("bench"), Tuning: tuning,
		List:  func(context.Context) ([]object, error) { return o.objects, nil },
		Equal: func(a, b int64) bool { return a == b },
		Probe: func(_ context.Context, obj object) (watchers.State, int64, error) {
			o.calls.Add(1)
			return watchers.Present, o.read(obj), nil
		},
	}
	if bulk {
		config.Group = object.GetNamespace
		config.ProbeGroup = func(_ context.Context, objects []object) (map[reconcile.Request]watchers.Observation[int64], error) {
			o.calls.Add(1)
			answers := map[reconcile.Request]watchers.Observation[int64]{}
			for _, obj := range objects {
				answers[keyOf(obj)] = watchers.Observation[int64]{State: watchers.Present, Value: o.read(obj)}
			}
			return answers, nil
		}
	}
	poller, err := watchers.NewPoller(config)
	require.NoError(b, err)
	return poller
}

// watch runs a poller, and a controller that reads it.
func (o *outside) watch(b *testing.B, interval time.Duration, bulk bool) *objectPoller {
	poller := o.poller(b, watchers.Tuning{Interval: interval}, bulk)
	o.control(b, poller.Topic().Source("bench"), func(obj object) int64 { return poller.Get(obj).Value }, reconcile.Result{})
	runUntilCleanup(b, poller.Start)
	return poller
}

func awaitCount(b *testing.B, count *atomic.Int64, n int) {
	require.Eventually(b, func() bool { return count.Load() >= int64(n) }, 5*time.Minute, 10*time.Millisecond)
}

func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
