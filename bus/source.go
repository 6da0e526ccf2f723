package bus

import (
	"context"
	"fmt"
	"sync/atomic"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/bus/internal/trace"
)

// Source returns a source for one controller that enqueues the key of each event. It subscribes at once, so
// events published before the controller starts still arrive, and unsubscribes when the controller stops.
func (t *Topic[K, T]) Source(name string) source.TypedSource[K] {
	return MappedSource(t, name, handler.TypedFuncs[T, K]{
		GenericFunc: func(_ context.Context, e event.TypedGenericEvent[T], queue workqueue.TypedRateLimitingInterface[K]) {
			queue.Add(t.key(e.Object))
		},
	})
}

// MappedSource is like [Topic.Source], but the Generic method of h decides what to enqueue, for example the
// owner of the published object. Events are merged by the topic's key before h sees them.
func MappedSource[K comparable, T any, R comparable](t *Topic[K, T], name string, h handler.TypedEventHandler[T, R]) source.TypedSource[R] {
	traced := &trace.Handler[T, R]{TypedEventHandler: h}
	return &topicSource[K, T, R]{name: name, subscription: t.subscribe(name, traced), handler: traced}
}

type topicSource[K comparable, T any, R comparable] struct {
	name         string
	subscription *Subscription[K, T]
	handler      *trace.Handler[T, R]
	started      atomic.Bool
}

func (s *topicSource[K, T, R]) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[R]) error {
	if s.started.Swap(true) {
		// Two readers of one channel would each get only some of the events.
		return fmt.Errorf("%s is already started: create a source for each controller", s)
	}
	if s.handler.TypedEventHandler == nil {
		s.subscription.Close()
		return fmt.Errorf("starting %s: its handler is nil", s)
	}
	s.handler.Started(ctx, queue)
	// No buffer: behind a slow handler, events wait where they can be merged.
	channel := source.TypedChannel[T, R](s.subscription.Events(ctx), s.handler, source.WithBufferSize[T, R](0))
	if err := channel.Start(ctx, queue); err != nil {
		s.subscription.Close()
		return fmt.Errorf("starting %s: %w", s, err)
	}
	return nil
}

// String names the source in the controller's log.
func (s *topicSource[K, T, R]) String() string {
	return fmt.Sprintf("bus source %q of topic %q", s.name, s.subscription.topic.name)
}
