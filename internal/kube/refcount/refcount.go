// Package refcount shares one value among all who ask for its key, for as long as any of them uses it.
package refcount

import "sync"

// Map is safe for concurrent use. The zero value is empty.
type Map[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	value V
	users int
}

// Acquire returns key's value, which create makes for its first user. Call Release once afterwards.
func (m *Map[K, V]) Acquire(key K, create func() V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.entries[key]
	if e == nil {
		if m.entries == nil {
			m.entries = map[K]*entry[V]{}
		}
		e = &entry[V]{value: create()}
		m.entries[key] = e
	}
	e.users++
	return e.value
}

// Release calls destroy if the caller was key's last user. No create runs meanwhile.
func (m *Map[K, V]) Release(key K, destroy func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.entries[key]
	if e.users--; e.users == 0 {
		delete(m.entries, key)
		destroy()
	}
}
