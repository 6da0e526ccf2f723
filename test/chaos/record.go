package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// What each feature must have been seen to do. A run in which nothing happens breaks no promise.
const (
	actHeld         = "holds: logins that got a budget"
	actRefused      = "holds: evictions refused during a login"
	actEvicted      = "holds: idle pods evicted"
	actRolled       = "rollouts: pods updated by the operator"
	actReaped       = "heartbeats: silent objects deleted"
	actLaunched     = "machines: instances launched"
	actTerminated   = "machines: instances deleted"
	actReplaced     = "machines: lost instances replaced"
	actCopied       = "mirror: changes of state copied"
	actSecretCopied = "mirror: changes of a Secret copied"
)

// record is what the run has seen. It is safe for concurrent use.
type record struct {
	abort context.CancelCauseFunc

	mu     sync.Mutex
	counts map[string]int
	// blind is when the webhook may have been unable to see a login, and outages when there was no API server.
	blind, outages []span
}

// A span that is still open has no end.
type span struct{ from, to time.Time }

// violate ends the run.
func (r *record) violate(format string, args ...any) {
	err := fmt.Errorf("VIOLATION: "+format, args...)
	logf("%v", err)
	r.abort(err)
}

func (r *record) count(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[what]++
}

func (r *record) requireCounted(all ...string) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, what := range all {
		err = errors.Join(err, unless(r.counts[what] > 0, "the run proves too little, since it had none of %q", what))
	}
	return err
}

func (r *record) printCounts() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, what := range slices.Sorted(maps.Keys(r.counts)) {
		fmt.Printf("%8d  %s\n", r.counts[what], what)
	}
}

// open starts a span in r.blind or r.outages, and returns the function that ends it.
func (r *record) open(spans *[]span) (end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := len(*spans)
	*spans = append(*spans, span{from: time.Now()})
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		(*spans)[i].to = time.Now()
	}
}

// longestClear returns the longest part of within that none of spans touches. They are in order of their start.
func (r *record) longestClear(spans *[]span, within span) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	var longest time.Duration
	from := within.from
	for _, s := range *spans {
		if s.from.After(within.to) {
			break
		}
		longest = max(longest, s.from.Sub(from))
		if s.to.IsZero() {
			return longest
		}
		if s.to.After(from) {
			from = s.to
		}
	}
	return max(longest, within.to.Sub(from))
}
