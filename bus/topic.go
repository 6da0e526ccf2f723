// Package bus carries typed events from whatever observes the world to the controllers that act on it.
//
// An event only names something that has changed, and its subscriber reads the current state itself. Events
// that wait for the same subscriber are merged by key, so a publisher never waits, a subscriber's backlog is
// bounded by the number of distinct keys, and the last event of each key always arrives. Nothing is replayed:
// a subscriber sees what is published after it subscribed.
//
// Publish on a [Topic], and give [Topic.Source] to a controller. [Topic.Feed] and [Topic.FeedFrom] connect a
// topic to code that uses plain channels. Package watchers has publishers that poll, and package bustest tests
// a reconciler against a topic.
package bus

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus/internal/trace"
)

// Topic fans values of type T out to its subscribers. The key K both merges waiting events and is the request
// that [Topic.Source] enqueues.
//
// A Topic is safe for concurrent use, runs no goroutine and needs no closing. Create one with [NewTopic] or
// [NewObjectTopic].
type Topic[K comparable, T any] struct {
	name      string
	key       func(T) K
	published prometheus.Counter

	// The slice is replaced, never edited, so that Publish reads it without mu.
	mu          sync.Mutex
	subscribers atomic.Pointer[[]*Subscription[K, T]]
}

// NewTopic returns a topic whose values are identified by key, which must be quick and safe for concurrent
// use. The name labels the topic's metrics. NewTopic panics if key is nil.
func NewTopic[K comparable, T any](name string, key func(T) K) *Topic[K, T] {
	if key == nil {
		panic("bus: topic " + name + " needs a key function")
	}
	t := &Topic[K, T]{name: name, key: key, published: publishedTotal.WithLabelValues(label(name))}
	t.subscribers.Store(new([]*Subscription[K, T]))
	return t
}

// NewObjectTopic returns a topic of Kubernetes objects, keyed by namespace and name. Published objects must
// not be nil.
func NewObjectTopic[T client.Object](name string) *Topic[reconcile.Request, T] {
	return NewTopic(name, func(object T) reconcile.Request {
		return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)}
	})
}

// Key returns the key of value.
func (t *Topic[K, T]) Key(value T) K { return t.key(value) }

// Publish queues value for every current subscriber. It never waits for one, and may be called at any time,
// also before they start and after they stop. Subscribers share the value, so nobody may modify it
// afterwards.
func (t *Topic[K, T]) Publish(value T) {
	key := t.key(value)
	t.published.Inc()
	for _, s := range *t.subscribers.Load() {
		s.enqueue(key, value)
	}
}

// Subscribe collects the events published from now on, without a goroutine, until [Subscription.Events]
// delivers them. The name labels the subscription's metrics; subscriptions that share a name each get every
// event.
func (t *Topic[K, T]) Subscribe(name string) *Subscription[K, T] { return t.subscribe(name, nil) }

func (t *Topic[K, T]) subscribe(name string, source trace.Source) *Subscription[K, T] {
	s := &Subscription[K, T]{
		source: source,
		topic:  t,
		series: acquireSeries(t.name, name),
		wake:   make(chan struct{}, 1),
		closed: make(chan struct{}),
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subscribers.Store(new(append(slices.Clone(*t.subscribers.Load()), s)))
	return s
}

func (t *Topic[K, T]) unsubscribe(s *Subscription[K, T]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rest := slices.DeleteFunc(slices.Clone(*t.subscribers.Load()), func(other *Subscription[K, T]) bool {
		return other == s
	})
	t.subscribers.Store(&rest)
}
