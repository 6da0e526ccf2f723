package tracker

import (
	"context"
	"sync"
)

// batcher gives each caller the result of a run that began after it called. Callers that arrive
// during one run share the next, so there is at most one run under way and one waiting.
// singleflight would hand them the run under way, which may have missed the login they ask about.
type batcher[T any] struct {
	run func() (T, error)

	mu      sync.Mutex
	running bool
	next    *batch[T]
}

type batch[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// do waits for a fresh result, which is shared and must not be changed, or for ctx to end.
func (b *batcher[T]) do(ctx context.Context) (T, error) {
	b.mu.Lock()
	if b.next == nil {
		b.next = &batch[T]{done: make(chan struct{})}
	}
	mine := b.next
	if !b.running {
		b.running = true
		go b.drain()
	}
	b.mu.Unlock()

	select {
	case <-mine.done:
		return mine.value, mine.err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}

func (b *batcher[T]) drain() {
	for {
		b.mu.Lock()
		current := b.next
		b.next, b.running = nil, current != nil
		b.mu.Unlock()
		if current == nil {
			return
		}
		current.value, current.err = b.run()
		close(current.done)
	}
}
