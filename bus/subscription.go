package bus

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/holdfast-operator/holdfast/bus/internal/trace"
)

// Subscription is one subscriber's backlog of a [Topic]. It is safe for concurrent use.
type Subscription[K comparable, T any] struct {
	topic  *Topic[K, T]
	series *series
	source trace.Source // nil unless the subscriber is a source
	wake   chan struct{}
	closed chan struct{}

	mu      sync.Mutex
	backlog backlog[K, T]
	pending int // the backlog, and the event that deliver is trying to send
	ended   bool
	events  chan event.TypedGenericEvent[T]
}

// Events starts delivery and returns the subscription's channel. Keys arrive in the order of their first
// publication, each with its latest value. The one event that is already being sent is not replaced: a newer
// value of its key follows it.
//
// When ctx ends or Close is called, the subscription ends and the channel is closed. Later calls return the
// same channel and ignore their ctx.
func (s *Subscription[K, T]) Events(ctx context.Context) <-chan event.TypedGenericEvent[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.events == nil {
		// Unbuffered, because events in a buffer could no longer be merged.
		s.events = make(chan event.TypedGenericEvent[T])
		go s.deliver(ctx, s.events)
	}
	return s.events
}

// Close ends the subscription and drops its backlog. It does not block and may be called more than once.
func (s *Subscription[K, T]) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	s.ended = true
	s.backlog = backlog[K, T]{}
	s.topic.unsubscribe(s)
	s.series.pending.Sub(float64(s.pending))
	s.series.release()
	close(s.closed)
}

func (s *Subscription[K, T]) enqueue(key K, value T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		s.put(key, value)
	}
}

// put must be called with mu held.
func (s *Subscription[K, T]) put(key K, value T) {
	if s.backlog.put(key, value) {
		s.series.coalesced.Inc()
		return
	}
	s.pending++
	s.series.pending.Inc()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Subscription[K, T]) deliver(ctx context.Context, events chan<- event.TypedGenericEvent[T]) {
	defer close(events)
	defer s.Close()
	for ctx.Err() == nil {
		// Exactly one of the two is set; a nil channel is never selected.
		out, wake := events, s.wake
		value, ok := s.take()
		if ok {
			wake = nil
		} else {
			out = nil
		}
		select {
		case out <- event.TypedGenericEvent[T]{Object: value}:
			s.countDelivery()
		case <-wake:
		case <-s.closed:
			return
		case <-ctx.Done():
		}
	}
}

func (s *Subscription[K, T]) take() (T, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backlog.take()
}

func (s *Subscription[K, T]) countDelivery() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.series.delivered.Inc()
	if !s.ended {
		s.pending--
		s.series.pending.Dec()
	}
}
