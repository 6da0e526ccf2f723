package bus_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/bus"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type update struct{ key, version int }

func newTopic(name string) *bus.Topic[int, update] {
	return bus.NewTopic(name, func(u update) int { return u.key })
}

// drain returns all that events has to give. It must run in a synctest bubble.
func drain[T any](events <-chan event.TypedGenericEvent[T]) (got []T) {
	for {
		synctest.Wait()
		select {
		case e, open := <-events:
			if !open {
				return got
			}
			got = append(got, e.Object)
		default:
			return got
		}
	}
}

// scrape returns the value of each of a topic's metrics, by name.
func scrape(t *testing.T, topic string) map[string]float64 {
	families, err := metrics.Registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			for _, l := range m.GetLabel() {
				if l.GetName() == "topic" && l.GetValue() == topic {
					values[family.GetName()] += m.GetCounter().GetValue() + m.GetGauge().GetValue()
				}
			}
		}
	}
	return values
}

func TestEachSubscriberGetsEveryKeyPublishedSinceItSubscribed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topic := newTopic(t.Name())
		topic.Publish(update{key: 0})
		early := topic.Subscribe("same")
		topic.Publish(update{key: 1})
		late := topic.Subscribe("same")
		topic.Publish(update{key: 2})

		assert.Equal(t, []update{{key: 1}, {key: 2}}, drain(early.Events(t.Context())))
		assert.Equal(t, []update{{key: 2}}, drain(late.Events(t.Context())))
	})
}

func TestKeysArriveInOrderOfFirstPublicationWithTheirLastValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topic := newTopic("order")
		subscription := topic.Subscribe("reader")
		defer subscription.Close()
		var want []update
		place := map[int]int{}
		for version, key := range rapid.SliceOf(rapid.IntRange(0, 8)).Draw(t, "keys") {
			topic.Publish(update{key, version})
			if _, ok := place[key]; !ok {
				place[key] = len(want)
				want = append(want, update{})
			}
			want[place[key]] = update{key, version}
		}
		topic.Publish(update{key: -1})

		events := subscription.Events(context.Background())
		for _, u := range append(want, update{key: -1}) {
			require.Equal(t, u, (<-events).Object)
		}
	})
}

func TestAStalledSubscriberDelaysNobodyAndHoldsOneEventPerKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topic := newTopic(t.Name())
		stalled := topic.Subscribe("stalled").Events(t.Context())
		lively := topic.Subscribe("lively").Events(t.Context())
		for version := range 5000 {
			u := update{version % 2, version}
			topic.Publish(u)
			require.Equal(t, u, (<-lively).Object)
			synctest.Wait()
		}
		assert.Equal(t, []update{{0, 0}, {1, 4999}, {0, 4998}}, drain(stalled), "the event on offer, then one per key")
	})
}

func TestTheLastEventOfEachKeyArrivesUnderContention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys, versions = 8, 2000
		topic := newTopic(t.Name())
		events := topic.Subscribe("reader").Events(t.Context())
		var others sync.WaitGroup
		defer others.Wait()
		for key := range keys {
			others.Go(func() {
				for version := 1; version <= versions; version++ {
					topic.Publish(update{key, version})
				}
			})
			others.Go(func() {
				for range 50 {
					s := topic.Subscribe("fickle")
					s.Events(t.Context())
					s.Close()
				}
			})
		}
		// A lost event would deadlock the bubble, which fails the test.
		latest := map[int]int{}
		for complete := 0; complete < keys; {
			u := (<-events).Object
			require.Greater(t, u.version, latest[u.key])
			if latest[u.key] = u.version; u.version == versions {
				complete++
			}
		}
	})
}

func TestPublishingIsHarmlessAfterASubscriptionEnds(t *testing.T) {
	for name, end := range map[string]func(*bus.Subscription[int, update], context.CancelFunc){
		"context": func(_ *bus.Subscription[int, update], cancel context.CancelFunc) { cancel() },
		"close":   func(s *bus.Subscription[int, update], _ context.CancelFunc) { s.Close(); s.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				topic := newTopic(t.Name())
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				subscription := topic.Subscribe("reader")
				events := subscription.Events(ctx)
				assert.Equal(t, events, subscription.Events(ctx))
				topic.Publish(update{key: 1})
				end(subscription, cancel)
				synctest.Wait()

				topic.Publish(update{key: 2})
				_, open := <-events
				assert.False(t, open)
				assert.NotContains(t, scrape(t, t.Name()), "holdfast_bus_pending")
			})
		})
	}
}

func TestEventsOfAClosedSubscriptionIsAClosedChannel(t *testing.T) {
	topic := newTopic(t.Name())
	subscription := topic.Subscribe("not UTF-8: \xff")
	topic.Publish(update{})
	subscription.Close()
	_, open := <-subscription.Events(t.Context())
	assert.False(t, open)
}

func TestMetricsAccountForEveryEventAndVanishWithTheLastSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topic := newTopic(t.Name())
		published := scrape(t, t.Name())["holdfast_bus_published_total"] + 4
		first, second := topic.Subscribe("reader"), topic.Subscribe("reader")
		for _, key := range []int{1, 2, 1, 3} {
			topic.Publish(update{key: key})
		}
		<-first.Events(t.Context())
		synctest.Wait()
		assert.Equal(t, map[string]float64{
			"holdfast_bus_published_total": published,
			"holdfast_bus_coalesced_total": 2,
			"holdfast_bus_delivered_total": 1,
			"holdfast_bus_pending":         5,
		}, scrape(t, t.Name()))

		first.Close()
		assert.EqualValues(t, 3, scrape(t, t.Name())["holdfast_bus_pending"])
		second.Close()
		assert.Equal(t, map[string]float64{"holdfast_bus_published_total": published}, scrape(t, t.Name()))
	})
}

func TestMemoryIsGivenBackAfterABurst(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const burst = 50_000
	topic := newTopic(t.Name())
	subscription := topic.Subscribe("reader")
	defer subscription.Close()
	idle := heap()
	for key := range burst {
		topic.Publish(update{key: key})
	}
	full := heap()
	events := subscription.Events(t.Context())
	for key := range burst {
		require.Equal(t, key, (<-events).Object.key)
	}
	assert.Less(t, heap()-idle, (full-idle)/10)
}

func TestObjectTopicsAreKeyedByNamespaceAndName(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "dev", Name: "shell"}}
	assert.Equal(t, "dev/shell", bus.NewObjectTopic[*corev1.Pod]("pods").Key(pod).String())
}

func TestATopicNeedsAKeyFunction(t *testing.T) {
	assert.PanicsWithValue(t, "bus: topic x needs a key function", func() { bus.NewTopic[int, int]("x", nil) })
}
