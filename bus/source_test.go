package bus_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/holdfast-operator/holdfast/bus"
)

func newQueue(t *testing.T) workqueue.TypedRateLimitingInterface[int] {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[int]())
	t.Cleanup(queue.ShutDown)
	return queue
}

func TestEachSourceEnqueuesWhatWasPublishedBeforeItStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topic := newTopic(t.Name())
		a, b := topic.Source("a"), topic.Source("b")
		const keys = 3000 // more than a plain channel source buffers
		for key := range keys {
			topic.Publish(update{key: key})
		}
		ctx, stop := context.WithCancel(t.Context())
		queueA, queueB := newQueue(t), newQueue(t)
		require.NoError(t, a.Start(ctx, queueA))
		require.NoError(t, b.Start(ctx, queueB))
		require.ErrorContains(t, a.Start(ctx, queueB), "already started")
		synctest.Wait()
		assert.Equal(t, keys, queueA.Len())
		assert.Equal(t, keys, queueB.Len())

		stop()
		synctest.Wait()
		assert.NotContains(t, scrape(t, t.Name()), "holdfast_bus_pending", "a stopped controller unsubscribes")
	})
}

func TestEventsMergeBehindASlowHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topic, queue := newTopic(t.Name()), newQueue(t)
		proceed := make(chan struct{})
		source := bus.MappedSource(topic, "versions", handler.TypedFuncs[update, int]{
			GenericFunc: func(_ context.Context, e event.TypedGenericEvent[update], q workqueue.TypedRateLimitingInterface[int]) {
				<-proceed
				q.Add(e.Object.version)
			},
		})
		require.NoError(t, source.Start(t.Context(), queue))
		for version := range 100 {
			topic.Publish(update{version: version})
			synctest.Wait()
		}
		close(proceed)
		synctest.Wait()

		var got []int
		for queue.Len() > 0 {
			version, _ := queue.Get()
			got = append(got, version)
		}
		assert.Equal(t, []int{0, 1, 2, 99}, got, "three were on their way already")
	})
}

func TestASourceWithoutAHandlerFailsAndUnsubscribes(t *testing.T) {
	source := bus.MappedSource[int, update, int](newTopic(t.Name()), "broken", nil)
	require.ErrorContains(t, source.Start(t.Context(), newQueue(t)), `bus source "broken"`)
	assert.NotContains(t, scrape(t, t.Name()), "holdfast_bus_pending")
}

func TestAHandlerGetsTheControllersOwnQueue(t *testing.T) {
	topic, queue, got := newTopic(t.Name()), newQueue(t), make(chan workqueue.TypedRateLimitingInterface[int], 1)
	require.NoError(t, bus.MappedSource(topic, "queue", handler.TypedFuncs[update, int]{
		GenericFunc: func(_ context.Context, _ event.TypedGenericEvent[update], q workqueue.TypedRateLimitingInterface[int]) {
			got <- q
		},
	}).Start(t.Context(), queue))
	topic.Publish(update{})
	assert.Same(t, queue, <-got)
}
