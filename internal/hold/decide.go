package hold

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Observation is what the TTY watcher last saw in a pod.
type Observation = watchers.Observation[[]watchers.Session]

// Facts is everything that the decision depends on. Package podcache gathers it.
type Facts struct {
	Pod *corev1.Pod
	// OptedOut is set if neither the pod nor a parent asks for holds any more.
	OptedOut bool
	Options  Options
	Seen     Observation
	// HasBudget covers a crash between creating the budget and recording the hold.
	HasBudget bool
	// Flapping is set while the tracker changes its answer too often for an idle one to be believed.
	Flapping bool
	Now      time.Time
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
	// Sessions is what holds the pod, or would but for its deadline, as last known.
	Sessions []ReportedSession
	// IdleTerminals are open in a pod that nothing holds.
	IdleTerminals []ReportedSession
	// Drain is the pod's deadline, or nil.
	Drain *Drain
	// Working is set unless we know that the work has ended or been released. A deadline does not clear it.
	Working bool
	// OverAge is ConditionMaxHold if the pod should have it.
	OverAge *corev1.PodCondition
	// ReleasedUpTo goes with ReasonReleasedOnce: the sessions that began before it are released.
	ReleasedUpTo time.Time
	// ReleaseSpent is set when a release for one hold has done its job, and must be removed.
	ReleaseSpent bool
	// Manual and Extended are ConditionManual and ConditionExtended, if the pod should have them.
	Manual, Extended *corev1.PodCondition

	// active is set while there is work, whether or not it holds the pod.
	active bool
}

// Decide is the one place that says whether a pod is held.
func Decide(f Facts) Verdict {
	use, manual := decideUse(f), manualCondition(f)
	v := holdBySignals(f.Options.Signals, holdByHand(f, manual, use))
	if f.Options.ReleaseOnce {
		v = releaseOnce(f, v)
	}
	v.Manual, v.active = manual, use.Reason == ReasonInUse || use.Reason == ReasonFlapping
	v.Extended = extension(f, DrainOf(f.Pod, f.Options))
	v.Drain, v.Working = earlier(WaitingDrain(f.Pod, f.Options), WaitingDeletion(f.Pod, f.Options)), v.Held || v.Unsure
	if v.Reason == ReasonPodEnding && InUse(f.Pod) && v.Drain != nil && !f.Now.Before(v.Drain.Deadline) {
		v.expire() // The pod was removed at its deadline, before that could be recorded.
	}
	if !v.Working {
		return v
	}
	var tooOldAt time.Time
	v.OverAge, tooOldAt = overAge(f)
	v.expireBy(tooOldAt)
	switch v.Drain = earlier(v.Drain, ageLimit(f.Pod, v.OverAge, f.Options)); {
	case v.Drain == nil:
	case f.Now.Before(v.Drain.Deadline):
		v.expireBy(v.Drain.Deadline)
	default:
		v.expire()
	}
	return v
}

// expire ends the hold at the deadline of v.Drain.
func (v *Verdict) expire() {
	v.Held, v.Unsure, v.Expires, v.Reason = false, false, time.Time{}, ReasonDeadline
	switch at := Timestamp(v.Drain.Deadline); {
	case v.Drain.Cause == CauseMaxHold:
		v.Message = v.OverAge.Message + ", and its deadline passed at " + at
	case v.Drain.Cause.Deletes():
		v.Message = fmt.Sprintf("the deadline of %s passed at %s", v.Drain.Deletion(), at)
	default:
		v.Message = "the drain deadline passed at " + at
	}
}

func (v *Verdict) expireBy(t time.Time) {
	if !t.IsZero() && (v.Expires.IsZero() || t.Before(v.Expires)) {
		v.Expires = t
	}
}

// OnRequest reports whether a hold with that reason has no work behind it, but a person's request or a Signal.
func OnRequest(reason string) bool { return reason == ReasonManual || reason == ReasonSignal }

// heldAlsoBy adds a session that is no work to what v says.
func (v Verdict) heldAlsoBy(reason string, session ReportedSession) Verdict {
	if v.Reason == ReasonReleased || v.Reason == ReasonPodEnding {
		return v
	}
	if v.Held {
		v.Message += "; " + session.String()
	} else {
		v.Held, v.Unsure, v.Reason, v.Message = true, false, reason, session.String()
	}
	v.Sessions = append([]ReportedSession{session}, v.Sessions...)
	v.expireBy(session.Until)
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
	case f.Flapping:
		return Verdict{Held: true, Reason: ReasonFlapping, Message: "in use on and off: it stays held until its tracker gives a steady answer", Sessions: reportedSessions(f.Pod)}
	case f.Seen.State == watchers.Present:
		return inUse(f.Pod, slices.DeleteFunc(slices.Clone(f.Seen.Value), isExtension), time.Time{})
	}
	session, until := attached(f)
	switch {
	case f.Now.Before(until):
		return inUse(f.Pod, []watchers.Session{session}, until)
	case f.Seen.State != watchers.Absent:
		return decideUnknown(f)
	}
	open := openTerminals(f.Seen)
	if len(open) == 0 && !until.IsZero() {
		open = []watchers.Session{session}
	}
	return Verdict{Reason: ReasonIdle, Message: "nobody is working in the pod", IdleTerminals: attribute(f.Pod, open)}
}

func inUse(pod *corev1.Pod, seen []watchers.Session, until time.Time) Verdict {
	sessions := attribute(pod, seen)
	return Verdict{Held: true, Reason: ReasonInUse, Message: "in use: " + describe(sessions), Sessions: sessions, Expires: until}
}

// openTerminals returns the terminals among an idle pod's sessions.
func openTerminals(seen Observation) []watchers.Session {
	return slices.DeleteFunc(slices.Clone(seen.Value), func(s watchers.Session) bool { return s.Kind != watchers.SessionTerminal && s.Kind != "" })
}

// reportedSessions returns the work that was last recorded on pod.
func reportedSessions(pod *corev1.Pod) (sessions []ReportedSession) {
	if report := ReadReport(pod); report != nil {
		for _, s := range report.Sessions {
			if s.Kind != SessionManual && s.Kind != SessionSignal {
				sessions = append(sessions, s)
			}
		}
	}
	return sessions
}

// recordedHold reports whether an earlier process found work in the pod.
func recordedHold(f Facts) bool {
	// The cache may show a budget for a moment after the hold that it was made for.
	const budgetLag = 5 * time.Second
	budgetForWork := f.HasBudget && !f.Now.Before(f.Options.Manual.Until) && len(f.Options.Signals.Names) == 0
	switch held := podstatus.Condition(f.Pod, ConditionHeld); {
	case held == nil:
		return budgetForWork
	case held.Status == corev1.ConditionTrue:
		return !OnRequest(held.Reason)
	default:
		return budgetForWork && f.Now.Sub(held.LastTransitionTime.Time) > budgetLag
	}
}

func decideUnknown(f Facts) Verdict {
	v := Verdict{Unsure: true, Reason: ReasonUnknown, Held: f.Seen.Last == watchers.Present}
	if f.Seen.Last == watchers.Unknown {
		// This process has had no answer yet, so the last known state is what an earlier one recorded.
		v.Held = recordedHold(f)
	}
	if v.Held {
		v.Sessions = reportedSessions(f.Pod)
	} else if f.Seen.Last == watchers.Absent {
		v.IdleTerminals = attribute(f.Pod, openTerminals(f.Seen))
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
	if f.Seen.Last != watchers.Present && f.Now.Before(until) && enteredSince(f.Pod, v.UnknownSince, f.Now) {
		v.Held, v.IdleTerminals = true, nil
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
