// Package apitime rounds times for the API server, which stores only whole seconds. Dropping the
// fraction from the start of a wait would end that wait early, so these functions round up.
package apitime

import "time"

// RoundUp is for storing a time that starts a wait: the first whole second after t.
func RoundUp(t time.Time) time.Time { return t.Truncate(time.Second).Add(time.Second) }

// Deadline is for a start that someone else stored: the time by which wait has surely passed.
func Deadline(stored time.Time, wait time.Duration) time.Time { return RoundUp(stored).Add(wait) }
