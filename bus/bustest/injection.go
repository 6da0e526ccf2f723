package bustest

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/client-go/util/workqueue"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/internal/trace"
)

// injection follows one event to the observed reconciler. It is guarded by Observed.mu.
type injection[R comparable] struct {
	observed   *Observed[R]
	changed    chan struct{}
	key        *waiter[R]     // It is nil if the topic's key is not of the request type.
	deliveries []*delivery[R] // These go to the sources that enqueue requests of that type.
	unfollowed []string       // These say why each other subscriber cannot be followed.
}

// delivery is the event on its way through one source.
type delivery[R comparable] struct {
	trace.Delivery
	handled bool
	waiters []*waiter[R]
}

// publish publishes value, and follows it through every source that could lead to observed.
func publish[K comparable, T any, R comparable](topic *bus.Topic[K, T], observed *Observed[R], value T) *injection[R] {
	in := &injection[R]{observed: observed, changed: make(chan struct{}, 1)}
	key, keyIsRequest := any(new(topic.Key(value))).(*R)

	// Under the lock, so that no reconcile can begin between the publication and the wait for it.
	observed.mu.Lock()
	defer observed.mu.Unlock()
	if keyIsRequest {
		in.key = observed.expect(*key, in.notify)
	}
	trace.Publish(topic, value, func(to trace.Delivery) {
		switch handler, ok := to.Source.(*trace.Handler[T, R]); {
		case ok:
			d := &delivery[R]{Delivery: to}
			in.deliveries = append(in.deliveries, d)
			handler.Intercept(to.Number, in.follow(d))
		case to.Source != nil:
			in.unfollowed = append(in.unfollowed, fmt.Sprintf("source %q does not enqueue requests of type %v", to.Subscriber, reflect.TypeFor[R]()))
		default:
			in.unfollowed = append(in.unfollowed, fmt.Sprintf("subscriber %q is a plain subscription or a Feed, so Inject could "+
				"only wait for the topic's key there: bus.MappedSource lets it follow a mapping", to.Subscriber))
		}
	})
	return in
}

// follow returns an interceptor that notes in d what a handler enqueues.
func (in *injection[R]) follow(d *delivery[R]) trace.Interceptor[R] {
	return func(queue workqueue.TypedRateLimitingInterface[R], handle func(workqueue.TypedRateLimitingInterface[R])) {
		handle(recording(queue, func(request R) {
			in.observed.mu.Lock()
			defer in.observed.mu.Unlock()
			switch {
			case in.key != nil && request == in.key.request:
				d.waiters = appendNew(d.waiters, in.key)
				in.notify()
			case !d.handled: // A handler may keep the queue and use it for later events.
				d.waiters = appendNew(d.waiters, in.observed.expect(request, in.notify))
			}
		}))
		in.observed.mu.Lock()
		defer in.observed.mu.Unlock()
		d.handled = true
		in.notify()
	}
}

func (in *injection[R]) notify() {
	select {
	case in.changed <- struct{}{}:
	default:
	}
}

// answer returns the ended reconciles that satisfy Inject, or else whether there can still be any.
func (in *injection[R]) answer(timedOut bool) (ended []*waiter[R], possible bool) {
	in.observed.mu.Lock()
	defer in.observed.mu.Unlock()
	keyCounts := in.key != nil
	possible = keyCounts
	for _, r := range in.routes() {
		if r.foreign || slices.Contains(r.waiters, in.key) {
			continue
		}
		// A handler that has not returned may be about to enqueue other requests, and then a reconcile of the key
		// was an unrelated one.
		if r.own && (len(r.waiters) > 0 || r.handling && !timedOut) {
			keyCounts = false
		}
		if r.complete() {
			ended = r.waiters
		}
		possible = possible || !r.empty()
	}
	if keyCounts && in.key.ended {
		ended = []*waiter[R]{in.key}
	}
	return ended, possible
}
