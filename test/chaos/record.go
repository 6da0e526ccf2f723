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
	// These four are counted for each tracker.
	actHeld    = "holds: logins that got a budget"
	actRefused = "holds: evictions refused during a login"
	actEvicted = "holds: pods evicted with nobody in them"
	actRolled  = "rollouts: pods updated by the operator"

	actDeadlineRefused = "deadlines: evictions refused by the webhook"
	actDeadlinePassed  = "deadlines: held pods evicted after a short one"
	actDeadlineKept    = "deadlines: held pods evicted after one that spanned every fault"
	actTyped           = "idleness: pods held by typing for longer than the timeout"
	actIdle            = "idleness: pods evicted with an idle terminal"
	actReaped          = "heartbeats: silent objects deleted"
	actLaunched        = "machines: instances launched"
	actScaledDown      = "machines: instances deleted by a scale-down"
	actReplaced        = "machines: lost instances replaced"
	actNodeClosed      = "nodes: pods removed from a tainted Node"
	actNodeDeleted     = "nodes: Nodes deleted with their Machine"
	actWorkerDrained   = "nodes: Machines that waited for a logout"
	actWorkerWaited    = "nodes: Machines that waited through every fault for their deadline"
	actCopied          = "mirror: changes of state copied"
	actSecretCopied    = "mirror: changes of a Secret copied"
)

func requiredActs() []string {
	acts := []string{
		actDeadlineRefused, actDeadlinePassed, actDeadlineKept, actTyped, actIdle, actReaped, actLaunched, actScaledDown, actReplaced,
		actNodeClosed, actNodeDeleted, actWorkerDrained, actWorkerWaited, actCopied, actSecretCopied,
	}
	for _, t := range trackers {
		acts = append(acts, t.act(actHeld), t.act(actRefused), t.act(actEvicted), t.act(actRolled))
	}
	return acts
}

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
