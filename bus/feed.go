package bus

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var errNilChannel = errors.New("the channel is nil: create it with make")

// Feeder moves events between a topic and a plain channel. Add it to a manager, or run it with
// go feeder.Start(ctx).
type Feeder struct {
	name    string
	run     func(context.Context) error
	started atomic.Bool
}

// Start moves events until ctx ends, or until the channel that it reads is closed, and then returns nil. It
// fails if the channel is nil or the feeder was started before.
func (f *Feeder) Start(ctx context.Context) error {
	if f.started.Swap(true) {
		// Two readers would reorder the events of a key.
		return fmt.Errorf("%s is already started", f.name)
	}
	if err := f.run(ctx); err != nil {
		return fmt.Errorf("starting %s: %w", f.name, err)
	}
	return nil
}

// NeedLeaderElection returns false, so that a sender on a standby does not block on its channel.
func (*Feeder) NeedLeaderElection() bool { return false }

// Feed returns a feeder that sends the topic's events to ch. It subscribes at once under name, and
// unsubscribes when it stops. A slow reader delays no publisher: apart from the two events that are already on
// their way and those in the buffer of ch, waiting events are merged by key.
//
// The feeder never closes ch, and nobody may close it while the feeder runs.
func (t *Topic[K, T]) Feed(name string, ch chan<- event.TypedGenericEvent[T]) *Feeder {
	return feed(t, name, ch, func(value T) T { return value })
}

// FeedFrom returns a feeder that publishes what arrives on ch, until ch is closed. An event whose object is a
// nil pointer or interface has no key, so it is logged and dropped.
func (t *Topic[K, T]) FeedFrom(ch <-chan event.TypedGenericEvent[T]) *Feeder {
	return feedFrom(t, ch, func(value T) (T, bool) { return value, true })
}

// Objects gives a topic of one kind of object the [Topic.Feed] and [Topic.FeedFrom] of a channel of
// [event.GenericEvent], which carries any kind. Its FeedFrom logs and drops the objects that are not a T.
func Objects[K comparable, T client.Object](t *Topic[K, T]) interface {
	Feed(name string, ch chan<- event.GenericEvent) *Feeder
	FeedFrom(ch <-chan event.GenericEvent) *Feeder
} {
	return objects[K, T]{t}
}

type objects[K comparable, T client.Object] struct{ topic *Topic[K, T] }

func (o objects[K, T]) Feed(name string, ch chan<- event.GenericEvent) *Feeder {
	return feed(o.topic, name, ch, func(object T) client.Object { return object })
}

func (o objects[K, T]) FeedFrom(ch <-chan event.GenericEvent) *Feeder {
	return feedFrom(o.topic, ch, func(object client.Object) (T, bool) {
		value, ok := object.(T)
		return value, ok
	})
}

func feed[K comparable, T, E any](t *Topic[K, T], name string, ch chan<- event.TypedGenericEvent[E], convert func(T) E) *Feeder {
	subscription := t.Subscribe(name)
	return &Feeder{name: fmt.Sprintf("feed %q of topic %q", name, t.name), run: func(ctx context.Context) error {
		defer subscription.Close()
		if ch == nil {
			return errNilChannel
		}
		for e := range subscription.Events(ctx) {
			select {
			case ch <- event.TypedGenericEvent[E]{Object: convert(e.Object)}:
			case <-ctx.Done():
				return nil
			}
		}
		return nil
	}}
}

func feedFrom[K comparable, T, E any](t *Topic[K, T], ch <-chan event.TypedGenericEvent[E], convert func(E) (T, bool)) *Feeder {
	return &Feeder{name: fmt.Sprintf("the feed into topic %q", t.name), run: func(ctx context.Context) error {
		if ch == nil {
			return errNilChannel
		}
		for {
			select {
			case <-ctx.Done():
				return nil
			case e, open := <-ch:
				if !open {
					return nil
				}
				if value, ok := convert(e.Object); ok && !isNil(value) {
					t.Publish(value)
					continue
				}
				log.FromContext(ctx).Error(nil, "Dropped an event whose object is nil or not of the topic's type",
					"topic", t.name, "type", fmt.Sprintf("%T", e.Object))
			}
		}
	}}
}

func isNil[T any](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}
