package watchers

import (
	"errors"
	"fmt"
	"time"
)

// State is what a probe found.
type State uint8

const (
	// Unknown means that the target was never probed or its last probe failed. It is no evidence of absence:
	// do not release or delete on it.
	Unknown State = iota
	// Absent means that the probe worked and what it looks for is not there.
	Absent
	// Present means that the probe worked and what it looks for is there.
	Present
)

// String returns "unknown", "absent" or "present".
func (s State) String() string {
	switch s {
	case Unknown:
		return "unknown"
	case Absent:
		return "absent"
	case Present:
		return "present"
	}
	return fmt.Sprintf("State(%d)", uint8(s))
}

// Observation is what is known of one target. The zero value is that of a target that was never probed.
type Observation[V any] struct {
	// State is the outcome of the latest probe.
	State State
	// Value comes from the latest probe that worked. It is shared with other readers and must not be
	// modified.
	Value V
	// Err is why the latest probe failed, or nil.
	Err error
	// Since is when State last changed, or zero if the target was never probed.
	Since time.Time
	// Last is the latest state other than Unknown, or Unknown if there never was one. It equals State unless
	// State is Unknown.
	Last State
	// At is when the latest probe ended or Set was called, or zero if the target was never probed.
	At time.Time
}

var errNoVerdict = errors.New("the probe gave no verdict")

// after returns the observation that follows o. Only State, Value and Err are read from the answer, which is
// Unknown unless it has a verdict and no error.
func (o Observation[V]) after(answer Observation[V], now time.Time) Observation[V] {
	if answer.Err == nil && answer.State != Absent && answer.State != Present {
		answer.Err = fmt.Errorf("%w: it returned %s and no error", errNoVerdict, answer.State)
	}
	if answer.Err != nil {
		answer.State = Unknown
	} else {
		o.Last, o.Value = answer.State, answer.Value
	}
	if answer.State != o.State || o.Since.IsZero() {
		o.Since = now
	}
	o.State, o.Err, o.At = answer.State, answer.Err, now
	return o
}
