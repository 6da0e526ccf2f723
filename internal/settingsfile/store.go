package settingsfile

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/yamlfile"
)

// Result is what became of an edit to the file.
type Result string

// An edit changes some value, changes none, or is bad.
const (
	Applied   Result = "applied"
	Unchanged Result = "unchanged"
	Rejected  Result = "rejected"
)

// Validity is the value of a gauge that says whether the file is in force.
func (r Result) Validity() float64 {
	if r == Rejected {
		return 0
	}
	return 1
}

// Store holds the current settings. Add it to a manager, or call Start, to follow edits to the file.
// It is safe for concurrent use.
type Store[T any] struct {
	// OnReject, if it is set before Start, is called when the file turns bad or missing: once, until its
	// content changes again. Calls are made like those of OnChange.
	OnReject func(error)
	// OnReload, if it is set before Start, is told of each edit before the other callbacks are.
	OnReload func(Result)

	keys        Schema[T]
	path        string
	rereadEvery time.Duration
	current     atomic.Pointer[T]

	mu       sync.Mutex
	onChange []func(old, now T)

	// Only Start's goroutine uses these.
	handled      reading // last applied or rejected
	pending      reading // last seen
	pendingSince time.Time
}

// NewStore loads the file at path, and fails if it is missing or bad.
// An empty path means the defaults and no file.
func (keys Schema[T]) NewStore(path string) (*Store[T], error) {
	s := keys.Fixed(keys.Default())
	if path != "" {
		first := read(path)
		if first.err != nil {
			return nil, first.err
		}
		loaded, err := keys.Parse(path, first.data)
		if err != nil {
			return nil, err
		}
		s.path, s.handled, s.pending = path, first, first
		s.current.Store(&loaded)
	}
	return s, nil
}

// Fixed returns a Store that never changes, for tests. It does not check the settings.
func (keys Schema[T]) Fixed(settings T) *Store[T] {
	s := &Store[T]{keys: keys, rereadEvery: defaultReread}
	s.current.Store(&settings)
	return s
}

// Get returns the current settings without taking a lock.
func (s *Store[T]) Get() T {
	return *s.current.Load()
}

// OnChange has f called whenever a value changes, after Get shows the new settings.
// Calls are made one at a time from Start's goroutine, so a slow f delays later reloads.
func (s *Store[T]) OnChange(f func(old, now T)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onChange = append(s.onChange, f)
}

// NeedLeaderElection is false, so that a standby has current settings when it takes over.
func (*Store[T]) NeedLeaderElection() bool { return false }

// reading is one attempt to read the file.
type reading struct {
	data []byte
	err  error
}

func read(path string) reading {
	// A pipe can be read only once, and opening it again would block for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return reading{err: fmt.Errorf("%s: settings must be in a regular file", path)}
	}
	data, err := readFile(path)
	return reading{data, err}
}

func (r reading) equal(other reading) bool {
	return fmt.Sprint(r.err) == fmt.Sprint(other.err) && string(r.data) == string(other.data)
}

// blank reports whether the file has nothing but space and comments.
func (r reading) blank() bool { return r.err == nil && yamlfile.Blank(r.data) }
