package hold

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Observation is what the TTYWatcher last saw in a pod.
type Observation = watchers.Observation[[]watchers.Session]

// Facts is everything that the decision depends on. Package podcache gathers it.
type Facts struct {
	Pod *corev1.Pod
	// OptedOut is set if neither the pod nor its StatefulSet asks for holds any more.
	OptedOut bool
	Options  Options
	Seen     Observation
	// HasBudget covers a crash between creating the budget and recording the hold.
	HasBudget bool
	Now       time.Time
}

// Verdict says whether a pod is held, and why.
type Verdict struct {
	Held    bool
	Reason  string
	Message string
	// Unsure is set while we cannot tell whether the pod is in use. Held is then the last known
	// state, and we start no eviction of our own.
	Unsure bool
	// UnknownSince is when probes began to fail, or zero.
	UnknownSince time.Time
	// Expires is when the verdict changes unless something else does first, or zero.
	Expires time.Time
	// Sessions is what holds the pod, as last known.
	Sessions []ReportedSession
	// Drain is the drain that waits for the pod, or nil.
	Drain *Drain
}

// Decide is the one place that says whether a pod is held.
func Decide(f Facts) Verdict {
	v := decideUse(f)
	drain := DrainOf(f.Pod, f.Options)
	switch {
	case drain == nil || (!v.Held && !v.Unsure):
	case !f.Now.Before(drain.Deadline):
		v = Verdict{Reason: ReasonDeadline, Message: "the drain deadline passed at " + Timestamp(drain.Deadline), UnknownSince: v.UnknownSince}
	case v.Expires.IsZero() || drain.Deadline.Before(v.Expires):
		v.Expires = drain.Deadline
	}
	v.Drain = drain
	return v
}

func decideUse(f Facts) Verdict {
	switch {
	case f.OptedOut:
		return Verdict{Reason: ReasonReleased, Message: "the pod is no longer opted in"}
	case f.Pod.DeletionTimestamp != nil || podstatus.Finished(f.Pod):
		return Verdict{Reason: ReasonPodEnding, Message: "the pod has finished or is being deleted"}
	case f.Options.Released != "":
		return Verdict{Reason: ReasonReleased, Message: f.Options.Released}
	case f.Seen.State == watchers.Present:
		sessions := attribute(f.Pod, f.Seen.Value)
		return Verdict{Held: true, Reason: ReasonInUse, Message: "in use: " + describe(sessions), Sessions: sessions}
	case f.Seen.State == watchers.Absent:
		return Verdict{Reason: ReasonIdle, Message: "nobody is working in the pod"}
	default:
		return decideUnknown(f)
	}
}

func decideUnknown(f Facts) Verdict {
	v := Verdict{Unsure: true, Reason: ReasonUnknown, Held: f.Seen.Last == watchers.Present}
	if f.Seen.Last == watchers.Unknown {
		// This process has had no answer yet, so the last known state is what an earlier one recorded.
		v.Held = f.HasBudget || podstatus.IsTrue(f.Pod, ConditionHeld)
	}
	if report := ReadReport(f.Pod); v.Held && report != nil {
		v.Sessions = report.Sessions
	}
	if f.Seen.Since.IsZero() {
		v.Message = "the pod has not been probed yet"
		return v
	}

	timeout := f.Options.UnknownTimeout
	v.UnknownSince = f.Seen.Since
	if c := podstatus.Condition(f.Pod, ConditionUnreachable); c != nil && f.Seen.Last == watchers.Unknown && c.LastTransitionTime.Time.Before(v.UnknownSince) {
		v.UnknownSince = c.LastTransitionTime.Time
	}
	v.Expires = v.UnknownSince.Add(timeout)
	// The record may date from before an outage of ours, during which the tracker was fine.
	// One failed probe after that must not end the hold.
	if settled := f.Seen.Since.Add(FailureGrace(timeout)); settled.After(v.Expires) {
		v.Expires = settled
	}
	if !f.Now.Before(v.Expires) {
		return Verdict{
			Reason:       ReasonUnknownTimeout,
			Message:      fmt.Sprintf("the tracker has not answered for holds.unknownTimeout (%s)", timeout),
			UnknownSince: v.UnknownSince,
		}
	}
	until := v.UnknownSince.Add(timeout)
	v.Message = "the tracker does not answer, so the last known state stands until " + Timestamp(until)
	if f.Seen.Last != watchers.Present && f.Now.Before(until) && enteredSince(f.Pod, v.UnknownSince) {
		v.Held = true
		v.Message = "someone opened a terminal and the tracker does not answer, so the pod counts as in use until " + Timestamp(until)
	}
	return v
}

// FailureGrace is how long probes must have failed before that is recorded on the pod, or can end a hold.
func FailureGrace(unknownTimeout time.Duration) time.Duration {
	return min(unknownTimeout/4, 10*time.Second)
}

// Timestamp formats a time for a message.
func Timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func describe(sessions []ReportedSession) string {
	const shown = 3
	var parts []string
	for _, s := range sessions[:min(len(sessions), shown)] {
		parts = append(parts, s.String())
	}
	if len(sessions) > shown {
		parts = append(parts, fmt.Sprintf("and %d more", len(sessions)-shown))
	}
	return strings.Join(parts, "; ")
}
