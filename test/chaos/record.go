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

// Each of these outcomes must be seen at least once, since a run in which nothing happens violates nothing.
const (
	// These four are counted for each tracker.
	sawHeld    = "holds: logins that got a budget"
	sawRefused = "holds: evictions refused during a login"
	sawEvicted = "holds: pods evicted with nobody in them"
	sawRolled  = "rollouts: pods updated by the operator"

	sawDeadlineRefused = "deadlines: evictions refused by the webhook"
	sawDeadlinePassed  = "deadlines: held pods evicted after a short one"
	sawDeadlineKept    = "deadlines: held pods evicted after one that spanned every fault"
	sawTyped           = "idleness: pods held by typing for longer than the timeout"
	sawIdle            = "idleness: pods evicted with an idle terminal"
	sawLaunched        = "machines: instances launched"
	sawScaledDown      = "machines: instances deleted by a scale-down"
	sawReplaced        = "machines: lost instances replaced"
	sawNodeTainted     = "nodes: pods removed from a tainted Node"
	sawNodeDeleted     = "nodes: Nodes deleted with their Machine"
	sawWorkerDrained   = "nodes: Machines that waited for a logout"
	sawWorkerWaited    = "nodes: Machines that waited through every fault for their deadline"
	sawCopied          = "mirror: changes of state copied"
	sawSecretCopied    = "mirror: changes of a Secret copied"
	sawFollowed        = "signals: changes of the answer followed"
	sawUndone          = "signals: Signals deleted with no effect left"
)

func requiredOutcomes() []string {
	outcomes := []string{
		sawDeadlineRefused, sawDeadlinePassed, sawDeadlineKept, sawTyped, sawIdle, sawLaunched, sawScaledDown, sawReplaced,
		sawNodeTainted, sawNodeDeleted, sawWorkerDrained, sawWorkerWaited, sawCopied, sawSecretCopied, sawFollowed, sawUndone,
	}
	for _, t := range trackers {
		outcomes = append(outcomes, t.qualify(sawHeld), t.qualify(sawRefused), t.qualify(sawEvicted), t.qualify(sawRolled))
	}
	for _, r := range removals {
		outcomes = append(outcomes, r.outcome)
	}
	for _, s := range shapes {
		outcomes = append(outcomes, s.outcome())
	}
	return outcomes
}

// record is what the run has seen. It is safe for concurrent use.
type record struct {
	abort context.CancelCauseFunc

	mu     sync.Mutex
	counts map[string]int
	// blind lists the times when the webhook may have been unable to see a login, and outages those with no API server.
	blind, outages []span
}

// A span that is still open has no end.
type span struct{ from, to time.Time }

func (s span) length() time.Duration { return s.to.Sub(s.from) }

// together runs jobs at once. The first error ends the run, so that no job waits in vain for another.
func (r *record) together(jobs ...func() error) error {
	return each(jobs, func(job func() error) error {
		err := job()
		if err != nil {
			r.abort(err)
		}
		return err
	})
}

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

func (r *record) counted(what string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[what]
}

func (r *record) requireCounted(all ...string) (err error) {
	for _, what := range all {
		err = errors.Join(err, unless(r.counted(what) > 0, "the run proves too little, since it had none of %q", what))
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
