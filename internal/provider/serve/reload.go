package serve

import (
	"log/slog"
	"sync"
	"time"
)

const rereadAfter = time.Second

// reloading is a value from files that may be replaced. It is read again on use, at most once a second.
type reloading[T any] struct {
	read func() (T, error)
	log  *slog.Logger

	mu     sync.Mutex
	value  T
	err    error
	readAt time.Time
}

func newReloading[T any](log *slog.Logger, read func() (T, error)) (*reloading[T], error) {
	value, err := read()
	return &reloading[T]{read: read, log: log, value: value, readAt: time.Now()}, err
}

// get returns the last good value, and the error of the last read.
func (f *reloading[T]) get() (T, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.readAt) >= rereadAfter {
		value, err := f.read()
		if err == nil {
			f.value = value
		} else if f.err == nil {
			f.log.Error("Cannot reload a file", "error", err)
		}
		f.err, f.readAt = err, time.Now()
	}
	return f.value, f.err
}
