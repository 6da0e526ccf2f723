// Package trace lets bustest follow one event from its topic to the handler of each source, without adding to
// the public API of bus.
package trace

import (
	"context"
	"sync"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// Delivery is one event on its way to one subscriber.
type Delivery struct {
	// Subscriber is the name of the subscription.
	Subscriber string
	// Source is the *[Handler] of a source, or nil for a plain subscription.
	Source Source
	// Number counts the subscription's deliveries from 1, up to this one.
	Number uint64
}

// Source is what a [Handler] offers whatever its type parameters are.
type Source interface {
	Origin() (ctx context.Context, queue any)
}

// Publisher is set by package bus. It returns the func(T, func(Delivery)) of a topic of T, and is untyped
// because a variable cannot be generic.
var Publisher func(topic any) any

// Publish publishes value on topic, a *bus.Topic of T. It calls visit for each subscriber before that
// subscriber can receive the event, so visit must not block or use the topic.
func Publish[T any](topic any, value T, visit func(Delivery)) {
	Publisher(topic).(func(T, func(Delivery)))(value, visit)
}

// Interceptor replaces one call of a handler. It must call handle, and may wrap the queue first.
type Interceptor[R comparable] func(queue workqueue.TypedRateLimitingInterface[R], handle func(workqueue.TypedRateLimitingInterface[R]))

// Handler wraps the handler of a source, and numbers its events. Values need not be comparable and events of
// one key look alike, so only its number identifies an event.
type Handler[T any, R comparable] struct {
	handler.TypedEventHandler[T, R]

	mu           sync.Mutex
	ctx          context.Context
	queue        any
	handled      uint64
	interceptors map[uint64][]Interceptor[R] // several if events were merged
}

// Started notes the context and the queue with which the source was started.
func (h *Handler[T, R]) Started(ctx context.Context, queue any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ctx, h.queue = ctx, queue
}

// Origin returns what Started noted, which tells the source's controller. Both are nil until then.
func (h *Handler[T, R]) Origin() (ctx context.Context, queue any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.ctx, h.queue
}

// Intercept has f handle the delivery of that number.
func (h *Handler[T, R]) Intercept(number uint64, f Interceptor[R]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.interceptors == nil {
		h.interceptors = map[uint64][]Interceptor[R]{}
	}
	h.interceptors[number] = append(h.interceptors[number], f)
}

// Generic calls the wrapped handler, with the very same queue unless the event is intercepted.
func (h *Handler[T, R]) Generic(ctx context.Context, e event.TypedGenericEvent[T], queue workqueue.TypedRateLimitingInterface[R]) {
	h.mu.Lock()
	h.handled++
	interceptors := h.interceptors[h.handled]
	delete(h.interceptors, h.handled)
	h.mu.Unlock()
	h.handle(ctx, e, queue, interceptors)
}

func (h *Handler[T, R]) handle(ctx context.Context, e event.TypedGenericEvent[T], queue workqueue.TypedRateLimitingInterface[R], interceptors []Interceptor[R]) {
	if len(interceptors) == 0 {
		h.TypedEventHandler.Generic(ctx, e, queue)
		return
	}
	interceptors[0](queue, func(queue workqueue.TypedRateLimitingInterface[R]) {
		h.handle(ctx, e, queue, interceptors[1:])
	})
}
