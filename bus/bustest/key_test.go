package bustest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
)

type queue = workqueue.TypedRateLimitingInterface[string]

func handling(topic *bus.Topic[string, string], f func(key string, q queue)) source.TypedSource[string] {
	return bus.MappedSource(topic, "handled", handler.TypedFuncs[string, string]{
		GenericFunc: func(_ context.Context, e event.TypedGenericEvent[string], q queue) { f(e.Object, q) },
	})
}

func TestInjectReturnsTheReconcileOfTheKey(t *testing.T) {
	type setUp func(*testing.T, manager.Manager, *bus.Topic[string, string], *bustest.Observed[string])
	cases := map[string]struct {
		setUp setUp
		delay time.Duration // This is how long the set-up itself holds the key back.
	}{
		"beside a source that maps to the parent": {delay: time.Second, setUp: func(t *testing.T, mgr manager.Manager, topic *bus.Topic[string, string], observed *bustest.Observed[string]) {
			control(t, mgr, observed, mapTo(topic, "parent"), handling(topic, func(key string, q queue) {
				time.Sleep(time.Second)
				q.Add(key)
			}))
		}},
		"beside a request for later": {setUp: func(t *testing.T, mgr manager.Manager, topic *bus.Topic[string, string], observed *bustest.Observed[string]) {
			control(t, mgr, observed, handling(topic, func(key string, q queue) {
				q.Add(key)
				q.AddAfter("summary", time.Minute)
			}))
		}},
		"beside a handler that blocks": {setUp: func(t *testing.T, mgr manager.Manager, topic *bus.Topic[string, string], observed *bustest.Observed[string]) {
			control(t, mgr, observed, topic.Source("keys"), handling(topic, func(string, queue) { <-t.Context().Done() }))
		}},
		"from a timer": {delay: time.Second, setUp: func(t *testing.T, mgr manager.Manager, topic *bus.Topic[string, string], observed *bustest.Observed[string]) {
			control(t, mgr, observed, handling(topic, func(key string, q queue) { time.AfterFunc(time.Second, func() { q.Add(key) }) }))
		}},
		"from a timer, beside a request for later": {delay: time.Second, setUp: func(t *testing.T, mgr manager.Manager, topic *bus.Topic[string, string], observed *bustest.Observed[string]) {
			control(t, mgr, observed, handling(topic, func(key string, q queue) {
				q.AddAfter("summary", time.Minute)
				time.AfterFunc(time.Second, func() { q.Add(key) })
			}))
		}},
		"through another controller and topic": {setUp: func(t *testing.T, mgr manager.Manager, topic *bus.Topic[string, string], observed *bustest.Observed[string]) {
			second := newTopic()
			control(t, mgr, observe(func(key string) error { second.Publish(key); return nil }), topic.Source("first"))
			control(t, mgr, observed, second.Source("second"))
		}},
		"through a wrapper, beside a controller with more requests": {setUp: func(t *testing.T, mgr manager.Manager, topic *bus.Topic[string, string], observed *bustest.Observed[string]) {
			control(t, mgr, reconcile.TypedFunc[string](observed.Reconcile), topic.Source("wrapped"))
			control(t, mgr, quiet, mapTo(topic, "key", "more"))
		}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			onBothManagers(t, func(t *testing.T, mgr manager.Manager) {
				topic, observed := newTopic(), observe(func(key string) error { return reconcile.TerminalError(errors.New(key)) })
				c.setUp(t, mgr, topic, observed)
				bustest.Start(t, mgr)
				began := time.Now()
				_, err := bustest.Inject(t, topic, observed, "key")
				assert.EqualError(t, err, "terminal error: key")
				assert.Equal(t, c.delay, time.Since(began), "on the bubble's clock")
			})
		})
	}
}

func TestInjectSettlesForTheKeyIfAHandlerNeverReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mgr, topic, second, observed := bustest.NewManager(t), newTopic(), newTopic(), echo()
		control(t, mgr, observed, second.Source("second"), handling(topic, func(key string, _ queue) {
			second.Publish(key)
			<-t.Context().Done()
		}))
		bustest.Start(t, mgr)
		_, err := bustest.Inject(t, topic, observed, "key")
		assert.Equal(t, []string{"key"}, echoed(err))
	})
}
