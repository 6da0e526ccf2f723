package hold

import (
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// releaseOnce overrules use until the pod is idle, or a session begins after the release. That session must not
// hold up a drain that is waiting, so then the release lasts until the earlier ones have ended too.
func releaseOnce(f Facts, use Verdict) Verdict {
	var upTo time.Time
	if c := podstatus.Condition(f.Pod, ConditionHeld); c != nil && c.Reason == ReasonReleasedOnce {
		upTo = c.LastProbeTime.Time
	}
	if upTo.IsZero() {
		// An attach stands in for its terminal whenever the tracker does not list that.
		upTo = apitime.RoundUp(slices.MaxFunc([]time.Time{newestStart(use.Sessions, f.Now), LastAttach(f.Pod, f.Now)}, time.Time.Compare))
	}
	someOld := slices.ContainsFunc(use.Sessions, func(s ReportedSession) bool { return s.Since.Before(upTo) })
	someNew := slices.ContainsFunc(use.Sessions, func(s ReportedSession) bool { return !s.Since.Before(upTo) })
	draining := Wanted(f.Pod)

	switch {
	case use.Reason == ReasonReleased || use.Reason == ReasonPodEnding:
		return use
	case use.Reason == ReasonIdle || ((use.Reason == ReasonInUse || OnRequest(use.Reason)) && someNew && (!someOld || !draining)):
		use.ReleaseSpent = true
		return use
	}
	return Verdict{
		Reason: ReasonReleasedOnce, Message: "the present work was released, and later work will be held",
		ReleasedUpTo: upTo, UnknownSince: use.UnknownSince,
	}
}

// newestStart is by the node's clock, which may differ from ours. It is now if no session has a start.
func newestStart(sessions []ReportedSession, now time.Time) (newest time.Time) {
	for _, s := range sessions {
		if s.Since.After(newest) {
			newest = s.Since
		}
	}
	// A tracker can make up any time, and this one must fit in a condition.
	if newest.IsZero() || newest.Year() >= 9999 {
		return now
	}
	return newest
}
