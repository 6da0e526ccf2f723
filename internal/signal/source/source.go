// Package source polls what a Signal names, an HTTP API or a schedule, and says what that selects. No error of its
// own quotes a Secret, a reply or the query of a URL.
package source

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/internal/text/expression"
)

// minInterval keeps a slip of the unit from flooding someone's API.
const minInterval = 100 * time.Millisecond

// Source is one version of a Signal's source. Calls of Poll must not overlap.
type Source struct {
	// Interval is zero if the Signal has none of its own.
	Interval time.Duration
	// Schedule is nil for an HTTP source.
	Schedule *Schedule

	api      *api
	selector *expression.Expression
	wait     time.Duration
	// allSince and since are when the present run of polls first selected everything, and each name.
	allSince time.Time
	since    map[string]time.Time
}

// Answer is the outcome of a poll that worked.
type Answer struct {
	signal.Selection
	// Summary says what the source answered, in words that change only when that does.
	Summary string
	// Next is how long after this poll the answer will change by itself, or zero.
	Next time.Duration
}

// Equal ignores Next.
func (a Answer) Equal(b Answer) bool {
	return a.All == b.All && a.Summary == b.Summary && maps.Equal(a.Names, b.Names)
}

// New returns a requeue.Problem for anything that the author must mend. It connects to nothing.
func New(spec v1alpha1.SignalSpec, network *Network) (s *Source, err error) {
	s = &Source{}
	switch {
	case (spec.HTTP == nil) == (spec.Schedule == nil):
		return nil, requeue.Invalid("spec: set exactly one of http and schedule")
	case spec.Schedule != nil:
		if s.Schedule, err = parseSchedule(*spec.Schedule); err != nil {
			return nil, requeue.Invalid("spec.schedule.%v", err)
		}
	case spec.Select == "":
		return nil, requeue.Invalid("spec: http needs select")
	default:
		if s.api, err = newAPI(*spec.HTTP, network); err != nil {
			return nil, requeue.Invalid("spec.http: %v", err)
		}
		if s.Interval, err = cmp.Or(spec.HTTP.Interval, "0s").Parse(); err != nil || (spec.HTTP.Interval != "" && s.Interval < minInterval) {
			return nil, requeue.Invalid("spec.http.interval: %v", cmp.Or(err, fmt.Errorf("use at least %s", minInterval)))
		}
	}
	if s.selector, err = expression.CompileNames(cmp.Or(spec.Select, "true"), maxCost); err != nil {
		return nil, requeue.Invalid("spec.select: %v", err)
	}
	if s.Schedule != nil && (s.selector.ReadsBody || s.selector.ReadsStatus) {
		return nil, requeue.Invalid("spec.select: a schedule has no body and no status, only now")
	}
	if s.wait, err = cmp.Or(spec.For, "0s").Parse(); err != nil {
		return nil, requeue.Invalid("spec.for: %v", err)
	}
	return s, nil
}

// Close drops the connections that no other Signal shares.
func (s *Source) Close() {
	if s.api != nil {
		s.api.close()
	}
}

// Poll asks the source. Its errors are a requeue.Problem with a reason of the Known condition.
func (s *Source) Poll(ctx context.Context, now time.Time) (Answer, error) {
	answer, all, names, err := s.ask(ctx, now)
	// A failed poll selects nothing, so it restarts spec.for: nobody knows what was selected meanwhile.
	s.time(&answer, all, names, now)
	return answer, err
}

func (s *Source) ask(ctx context.Context, now time.Time) (answer Answer, all bool, names []string, err error) {
	var reply Reply
	if s.Schedule == nil {
		answer.Summary = "The latest poll worked"
		if reply, err = s.api.fetch(ctx, now, s.selector); err != nil {
			return answer, false, nil, err
		}
	} else {
		opens, closes := s.Schedule.Window(now)
		if now.Before(opens) {
			return Answer{Summary: "The next window opens at " + opens.Format(time.RFC3339), Next: opens.Sub(now)}, false, nil, nil
		}
		answer = Answer{Summary: "A window is open", Next: closes.Sub(now)}
	}
	all, names, err = s.Select(ctx, reply, now)
	return answer, all, names, err
}

// time sets the stage of all that is selected. Only a poll can make something Due, so Next asks for one then.
func (s *Source) time(answer *Answer, all bool, names []string, now time.Time) {
	stage := func(since time.Time) signal.Stage {
		left := since.Add(s.wait).Sub(now)
		if left <= 0 {
			return signal.Due
		}
		answer.Next = min(cmp.Or(answer.Next, left), left)
		return signal.Pending
	}
	if !all {
		s.allSince = time.Time{}
	} else {
		s.allSince = cmp.Or(s.allSince, now)
		answer.All = stage(s.allSince)
	}
	earlier := s.since
	s.since, answer.Names = make(map[string]time.Time, len(names)), make(map[string]signal.Stage, len(names))
	for _, name := range names {
		s.since[name] = cmp.Or(earlier[name], now)
		answer.Names[name] = stage(s.since[name])
	}
}

func failure(reason, format string, args ...any) error {
	return &requeue.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}
