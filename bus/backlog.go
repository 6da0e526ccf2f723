package bus

import "maps"

// minShrink is the size below which a backlog's index is not worth rebuilding.
const minShrink = 256

// backlog is a FIFO queue that holds one value per key. The zero value is empty. It is not safe for
// concurrent use.
type backlog[K comparable, T any] struct {
	index      map[K]*entry[K, T]
	head, tail *entry[K, T]
	peak       int    // the most that index has held
	taken      uint64 // how many values take has returned
}

type entry[K comparable, T any] struct {
	key   K
	value T
	next  *entry[K, T]
}

// put appends value, or replaces the waiting value of key in its place.
func (b *backlog[K, T]) put(key K, value T) (replaced bool) {
	if e, ok := b.index[key]; ok {
		e.value = value
		return true
	}
	e := &entry[K, T]{key: key, value: value}
	if b.index == nil {
		b.index = map[K]*entry[K, T]{}
	}
	b.index[key] = e
	b.peak = max(b.peak, len(b.index))
	if b.tail == nil {
		b.head = e
	} else {
		b.tail.next = e
	}
	b.tail = e
	return false
}

// take removes the oldest value.
func (b *backlog[K, T]) take() (value T, ok bool) {
	e := b.head
	if e == nil {
		return value, false
	}
	if b.head = e.next; b.head == nil {
		b.tail = nil
	}
	delete(b.index, e.key)
	b.taken++

	// A Go map keeps the room it once needed, so only a new one gives it back.
	if b.peak >= minShrink && len(b.index) <= b.peak/4 {
		smaller := make(map[K]*entry[K, T], len(b.index))
		maps.Copy(smaller, b.index)
		b.index, b.peak = smaller, len(smaller)
	}
	return e.value, true
}

// number returns which value, counting from the first ever taken as 1, will be that of key. The key must be
// waiting.
func (b *backlog[K, T]) number(key K) uint64 {
	n := b.taken + 1
	for e := b.head; e != b.tail && e.key != key; e = e.next {
		n++
	}
	return n
}
