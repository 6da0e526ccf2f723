package settings

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/yamlfile"
)

// ReasonInvalid is the reason of the Event for a rejected edit, and doctor's name for the same mistake.
const ReasonInvalid = "InvalidSettings"

// Store holds the current settings. Add it to a manager, or call Start, to follow edits to the file.
// It is safe for concurrent use.
type Store struct {
	// OnReject, if it is set before Start, is called when the file turns bad or missing: once, until its
	// content changes again. Calls are made like those of OnChange.
	OnReject func(error)

	path        string
	rereadEvery time.Duration
	current     atomic.Pointer[Settings]

	mu       sync.Mutex
	onChange []func(old, now Settings)

	// Only Start's goroutine uses these.
	handled      reading // last applied or rejected
	pending      reading // last seen
	pendingSince time.Time
}

// NewStore loads the file at path, and fails if it is missing or bad.
// An empty path means the defaults and no file.
func NewStore(path string) (*Store, error) {
	s := Fixed(Default())
	if path != "" {
		first := read(path)
		if first.err != nil {
			return nil, first.err
		}
		loaded, err := Parse(path, first.data)
		if err != nil {
			return nil, err
		}
		s.path, s.handled, s.pending = path, first, first
		s.current.Store(&loaded)
	}
	valid.Set(1)
	return s, nil
}

// Fixed returns a Store that never changes, for tests. It does not check the settings.
func Fixed(settings Settings) *Store {
	s := &Store{rereadEvery: defaultReread}
	s.current.Store(&settings)
	return s
}

// Get returns the current settings without taking a lock.
func (s *Store) Get() Settings {
	return *s.current.Load()
}

// OnChange has f called whenever a value changes, after Get shows the new settings.
// Calls are made one at a time from Start's goroutine, so a slow f delays later reloads.
func (s *Store) OnChange(f func(old, now Settings)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onChange = append(s.onChange, f)
}

// NeedLeaderElection is false, so that a standby has current settings when it takes over.
func (*Store) NeedLeaderElection() bool { return false }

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
