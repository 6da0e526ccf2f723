package bustest_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
)

func control[R comparable](t *testing.T, mgr manager.Manager, reconciler reconcile.TypedReconciler[R], sources ...source.TypedSource[R]) {
	b := builder.TypedControllerManagedBy[R](mgr).Named("names")
	for _, s := range sources {
		b = b.WatchesRawSource(s)
	}
	require.NoError(t, b.Complete(reconciler))
}

func mapping[R comparable](f func(string) []R) handler.TypedEventHandler[string, R] {
	return handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, value string) []R { return f(value) })
}

func mapTo(topic *bus.Topic[string, string], requests ...string) source.TypedSource[string] {
	return bus.MappedSource(topic, "mapped", mapping(func(string) []string { return requests }))
}

var quiet = reconcile.TypedFunc[string](func(context.Context, string) (reconcile.Result, error) { return reconcile.Result{}, nil })

// onBothManagers runs test in a bubble with a manager of bustest, and with one that it cannot see into.
func onBothManagers(t *testing.T, test func(*testing.T, manager.Manager)) {
	t.Run("ours", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, bustest.NewManager(t)) }) })
	t.Run("another", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newOtherManager(t, nil)) }) })
}

// echo takes a while and then fails with its request, so that Inject's error shows what it waited for.
func echo() *bustest.Observed[string] {
	return observe(func(request string) error {
		time.Sleep(2 * time.Second)
		return reconcile.TerminalError(errors.New(request))
	})
}

func echoed(err error) (requests []string) {
	for line := range strings.Lines(err.Error()) {
		words := strings.Fields(line)
		requests = append(requests, words[len(words)-1])
	}
	return requests
}

// failure returns how InjectMapped failed the test, and checks when. It must run in a synctest bubble.
func failure[K comparable](t *testing.T, topic *bus.Topic[K, string], observed *bustest.Observed[string], after time.Duration) string {
	f, began := failures{t, make(chan string, 1)}, time.Now()
	_, err := bustest.InjectMapped(f, topic, observed, "key")
	require.Error(t, err)
	require.Equal(t, after, time.Since(began), "on the bubble's clock")
	require.Len(t, f.messages, 1)
	return <-f.messages
}

func TestInjectWaitsForTheRequestsOfItsOwnController(t *testing.T) {
	for _, wrapped := range []bool{false, true} {
		for _, want := range [][]string{{"a"}, {"a", "b", "c"}, {"d"}} {
			synctest.Test(t, func(t *testing.T) {
				mgr, topic, observed := bustest.NewManager(t), newTopic(), echo()
				var reconciler reconcile.TypedReconciler[string] = observed
				if wrapped {
					reconciler = reconcile.TypedFunc[string](observed.Reconcile)
				}
				control(t, mgr, reconciler, mapTo(topic, want...))
				for _, others := range [][]string{nil, {"a"}, {"a", "z"}, {"key"}} {
					control(t, mgr, quiet, mapTo(topic, others...))
				}
				defer topic.Subscribe("plain").Close()
				bustest.Start(t, mgr)
				_, err := bustest.Inject(t, topic, observed, "key")
				assert.Equal(t, want, echoed(err))
			})
		}
	}
}

func TestInjectWaitsForEverySourceOfItsController(t *testing.T) {
	onBothManagers(t, func(t *testing.T, mgr manager.Manager) {
		topic, observed := newTopic(), echo()
		control(t, mgr, observed, mapTo(topic, "parent"), mapTo(topic), mapTo(topic, "owner", "parent"))
		control(t, mgr, quiet, topic.Source("keys"), mapTo(topic, "other"))
		topic.Source("forgotten")
		bustest.Start(t, mgr)
		_, err := bustest.Inject(t, topic, observed, "key")
		assert.ElementsMatch(t, []string{"parent", "owner"}, echoed(err))
	})
}

func TestInjectIgnoresAnUnrelatedReconcileOfTheKeyWhileAHandlerMaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mgr, topic, unrelated, observed := bustest.NewManager(t), newTopic(), newTopic(), echo()
		control(t, mgr, observed, unrelated.Source("unrelated"), bus.MappedSource(topic, "slow", mapping(func(key string) []string {
			unrelated.Publish(key)
			time.Sleep(5 * time.Second)
			return []string{"owner"}
		})))
		bustest.Start(t, mgr)
		_, err := bustest.Inject(t, topic, observed, "key")
		assert.Equal(t, []string{"owner"}, echoed(err))
	})
}

func TestInjectIgnoresTheRequestsOfEarlierEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mgr, observed := bustest.NewManager(t), echo()
		topic := bus.NewTopic("versions", func(value string) string { return value[:1] })
		control(t, mgr, observed, bus.MappedSource(topic, "slow", mapping(func(value string) []string {
			time.Sleep(time.Second)
			return []string{value}
		})))
		bustest.Start(t, mgr)
		for _, value := range []string{"a1", "a2", "a3", "b1", "a4", "c1"} {
			topic.Publish(value)
			synctest.Wait()
		}
		_, err := bustest.Inject(t, topic, observed, "a5")
		assert.Equal(t, []string{"a5"}, echoed(err))
	})
}

func TestInjectMappedReturnsTheSoonestResultAndEveryError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mgr, topic, refused := bustest.NewManager(t), newTopic(), errors.New("refused")
		observed := bustest.Observe(reconcile.TypedFunc[int](func(_ context.Context, hours int) (reconcile.Result, error) {
			if hours < 0 {
				return reconcile.Result{}, reconcile.TerminalError(refused)
			}
			return reconcile.Result{RequeueAfter: time.Duration(hours) * time.Hour}, nil
		}))
		control(t, mgr, observed, bus.MappedSource(topic, "hours", handler.TypedFuncs[string, int]{
			GenericFunc: func(_ context.Context, _ event.TypedGenericEvent[string], queue workqueue.TypedRateLimitingInterface[int]) {
				queue.Add(0)
				queue.AddRateLimited(-1)
				queue.AddAfter(2, time.Second)
				queue.(priorityqueue.PriorityQueue[int]).AddWithOpts(priorityqueue.AddOpts{}, 3, -2)
			},
		}))
		bustest.Start(t, mgr)
		result, err := bustest.InjectMapped(t, topic, observed, "key")
		assert.Equal(t, 2*time.Hour, result.RequeueAfter)
		assert.ErrorIs(t, err, refused)
		assert.EqualError(t, err, "reconciling -1: terminal error: refused\nreconciling -2: terminal error: refused")
	})
}

func TestInjectFollowsAFeedByTheTopicsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mgr, topic, observed := bustest.NewManager(t), newTopic(), echo()
		ch := make(chan event.TypedGenericEvent[string])
		require.NoError(t, mgr.Add(topic.Feed("feed", ch)))
		control(t, mgr, observed, mapTo(topic), source.TypedChannel(ch, mapping(strings.Fields)))
		control(t, mgr, echo(), mapTo(topic, "other"))
		bustest.Start(t, mgr)
		_, err := bustest.Inject(t, topic, observed, "key")
		assert.Equal(t, []string{"key"}, echoed(err))
	})
}

// failsWithTheCause checks each way in which a topic with that key can lead nowhere.
func failsWithTheCause[K comparable](t *testing.T, key func(string) K, after time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		mgr, observed := bustest.NewManager(t), echo()
		topic := func() *bus.Topic[K, string] { return bus.NewTopic("names", key) }
		filtered, foreign, numbers, plain, fed := topic(), topic(), topic(), topic(), topic()
		control(t, mgr, observed, bus.MappedSource(filtered, "mapped", mapping(func(string) []string { return nil })))
		control(t, mgr, quiet, bus.MappedSource(filtered, "other", mapping(strings.Fields)), bus.MappedSource(foreign, "other", mapping(strings.Fields)))
		bus.MappedSource(numbers, "numbers", mapping(func(string) []int { return nil }))
		defer plain.Subscribe("plain").Close()
		require.NoError(t, mgr.Add(fed.Feed("feed", make(chan event.TypedGenericEvent[string]))))
		bustest.Start(t, mgr)
		for topic, want := range map[*bus.Topic[K, string]]string{
			filtered: `the handler of source "mapped" enqueued nothing`,
			foreign:  `"other" belongs to a controller with another reconciler`,
			numbers:  `"numbers" does not enqueue requests of type string`,
			plain:    `"plain" is a plain subscription`,
			fed:      "could only wait for the topic's key there: bus.MappedSource lets it follow a mapping",
			topic():  "the topic has no subscriber",
		} {
			assert.Contains(t, failure(t, topic, observed, after), want)
		}
	})
}

func TestInjectGivesTheCauseAtTheTimeout(t *testing.T) {
	failsWithTheCause(t, func(value string) string { return value }, 30*time.Second)
}

func TestInjectGivesTheCauseAtOnceIfTheKeyIsNoRequest(t *testing.T) {
	failsWithTheCause(t, func(value string) int { return len(value) }, 0)
}

func TestInjectNamesTheMappedRequestThatIsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mgr, topic, observed := bustest.NewManager(t), newTopic(), echo()
		control(t, mgr, observed, handling(topic, func(_ string, q queue) { q.AddAfter("owner", time.Hour) }))
		bustest.Start(t, mgr)
		assert.Contains(t, failure(t, topic, observed, 30*time.Second), "no reconcile of owner began within 30s")
	})
}

func TestInjectSaysWhereAnEventIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, mgr, topic, observed := failures{t, make(chan string, 1)}, bustest.NewManager(t), newTopic(), echo()
		control(t, mgr, observed, bus.MappedSource(topic, "stuck", mapping(func(string) []string {
			<-t.Context().Done()
			return nil
		})))
		_, _ = bustest.Inject(f, topic, observed, "key")
		assert.Contains(t, <-f.messages, `controller "names" has not started, or its watches have not synced; source "stuck" was not started`)
		bustest.Start(t, mgr)
		_, _ = bustest.Inject(f, topic, observed, "key")
		assert.Contains(t, <-f.messages, `the handler of source "stuck" has not returned`)
	})
}
