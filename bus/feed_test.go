package bus_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
)

func newPod(name string) *corev1.Pod { return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}} }

func TestFeedersConnectChannelsToAnUnchangedController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mgr, topic := bustest.NewManager(t), bus.NewObjectTopic[*corev1.Pod](t.Name())
		typedIn, typedOut := make(chan event.TypedGenericEvent[*corev1.Pod]), make(chan event.TypedGenericEvent[*corev1.Pod])
		in, out := make(chan event.GenericEvent), make(chan event.GenericEvent)
		for _, feeder := range []*bus.Feeder{
			topic.Feed("typed", typedOut), topic.FeedFrom(typedIn),
			bus.Objects(topic).Feed("untyped", out), bus.Objects(topic).FeedFrom(in),
		} {
			assert.False(t, feeder.NeedLeaderElection())
			require.NoError(t, mgr.Add(feeder))
		}
		reconciled := make(chan string, 10)
		for name, events := range map[string]source.Source{
			"typed":   source.Channel(typedOut, &handler.TypedEnqueueRequestForObject[*corev1.Pod]{}),
			"untyped": source.Channel(out, &handler.EnqueueRequestForObject{}),
		} {
			require.NoError(t, builder.ControllerManagedBy(mgr).Named(name).WatchesRawSource(events).Complete(
				reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
					reconciled <- name + " " + request.Name
					return reconcile.Result{}, nil
				})))
		}
		topic.Publish(newPod("early"))
		bustest.Start(t, mgr)
		typedIn <- event.TypedGenericEvent[*corev1.Pod]{Object: newPod("a")}
		in <- event.GenericEvent{Object: newPod("b")}

		var got []string
		for range 6 {
			got = append(got, <-reconciled)
		}
		assert.ElementsMatch(t, []string{"typed early", "typed a", "typed b", "untyped early", "untyped a", "untyped b"}, got)
	})
}

func TestFeedMergesBehindASlowReaderAndLeavesItsChannelOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topic, ch := newTopic(t.Name()), make(chan event.TypedGenericEvent[update])
		feeder, stopped := topic.Feed("slow", ch), make(chan error)
		ctx, stop := context.WithCancel(t.Context())
		go func() { stopped <- feeder.Start(ctx) }()
		for version := range 100 {
			topic.Publish(update{version: version})
			synctest.Wait()
		}
		assert.Equal(t, []update{{version: 0}, {version: 1}, {version: 99}}, drain(ch), "two were on their way already")
		require.ErrorContains(t, feeder.Start(ctx), "already started")

		topic.Publish(update{})
		synctest.Wait()
		stop()
		require.NoError(t, <-stopped, "it stops in the middle of a send")
		assert.NotContains(t, scrape(t, t.Name()), "holdfast_bus_pending")
		assert.NotPanics(t, func() { close(ch) })
	})
}

func TestFeedFromDropsWhatHasNoKeyAndEndsWithItsChannel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged []string
		ctx := log.IntoContext(t.Context(), funcr.New(func(_, line string) { logged = append(logged, line) }, funcr.Options{}))
		topic := bus.NewObjectTopic[*corev1.Pod](t.Name())
		events := topic.Subscribe("reader").Events(ctx)

		typed := make(chan event.TypedGenericEvent[*corev1.Pod], 2)
		typed <- event.TypedGenericEvent[*corev1.Pod]{}
		typed <- event.TypedGenericEvent[*corev1.Pod]{Object: newPod("a")}
		close(typed)
		require.NoError(t, topic.FeedFrom(typed).Start(ctx))

		untyped := make(chan event.GenericEvent, 4)
		for _, object := range []client.Object{nil, (*corev1.Pod)(nil), &corev1.Node{}, newPod("b")} {
			untyped <- event.GenericEvent{Object: object}
		}
		close(untyped)
		require.NoError(t, bus.Objects(topic).FeedFrom(untyped).Start(ctx))

		assert.Equal(t, []*corev1.Pod{newPod("a"), newPod("b")}, drain(events))
		require.Len(t, logged, 4)
		assert.Contains(t, logged[3], "*v1.Node")
	})
}

func TestAFeederWithoutAChannelFailsAndUnsubscribes(t *testing.T) {
	topic := newTopic(t.Name())
	require.ErrorContains(t, topic.Feed("nil", nil).Start(t.Context()), "the channel is nil")
	require.ErrorContains(t, topic.FeedFrom(nil).Start(t.Context()), "the channel is nil")
	assert.NotContains(t, scrape(t, t.Name()), "holdfast_bus_pending")
}
