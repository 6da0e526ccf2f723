package bus

import "github.com/holdfast-operator/holdfast/bus/internal/trace"

func init() {
	trace.Publisher = func(topic any) any { return topic.(interface{ publisher() any }).publisher() }
}

func (t *Topic[K, T]) publisher() any { return t.publishTraced }

// publishTraced is Publish for bustest. It stands apart so that Publish pays nothing for it.
func (t *Topic[K, T]) publishTraced(value T, visit func(trace.Delivery)) {
	key := t.key(value)
	t.published.Inc()
	for _, s := range *t.subscribers.Load() {
		s.enqueueTraced(key, value, visit)
	}
}

func (s *Subscription[K, T]) enqueueTraced(key K, value T, visit func(trace.Delivery)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	s.put(key, value)
	visit(trace.Delivery{Subscriber: s.series.labels[1], Source: s.source, Number: s.backlog.number(key)})
}
