package hold

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-operator/holdfast/watchers"
)

// execLag is how long a runtime may take to start or to kill a command, as our clock sees it.
const execLag = 4 * time.Second

// KubeletRuns reports whether s is one of the kubelet's exec probes or hooks, which look like any other exec from
// inside. In a container that has those, an exec is work if the API server admitted one at that moment, or once
// it has outlasted what the kubelet allows.
func KubeletRuns(pod *corev1.Pod, s watchers.Session, now time.Time) bool {
	if s.Kind != watchers.SessionExec {
		return false
	}
	possible := anyContainer(pod, func(c corev1.Container) bool {
		if s.Container != "" && s.Container != c.Name {
			return false
		}
		if longest := LongestKubeletExec(pod, &c); longest > 0 && now.Sub(s.Since) < longest+execLag {
			return true
		}
		// A postStart hook has no limit, but the container is not reported as running until it ends.
		status := runningContainer(pod, c.Name)
		return HasStartHook(&c) && (status == nil || s.Since.Sub(status.State.Running.StartedAt.Time) < execLag)
	})
	// An exec's visit may have dropped off the list since it was reported.
	return possible && !slices.ContainsFunc(reportedSessions(pod), func(r ReportedSession) bool {
		return r.Kind == s.Kind && r.Command == s.Command && r.Since.Equal(s.Since)
	}) && !slices.ContainsFunc(Visits(pod), func(v Visit) bool {
		lag := s.Since.Sub(v.At)
		return v.explains(s) && lag >= -clockSlack && lag < execLag
	})
}

// LongestKubeletExec returns how long c's exec probes may run, and its preStop hook after a failed probe.
// It is zero if c has none.
func LongestKubeletExec(pod *corev1.Pod, c *corev1.Container) time.Duration {
	var seconds int64
	for _, probe := range []*corev1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		if probe != nil && probe.Exec != nil {
			seconds = max(seconds, int64(probe.TimeoutSeconds), 1)
		}
	}
	if c.Lifecycle != nil && c.Lifecycle.PreStop != nil && c.Lifecycle.PreStop.Exec != nil && (c.StartupProbe != nil || c.LivenessProbe != nil) {
		seconds = max(seconds, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	}
	return time.Duration(min(seconds, 1<<30)) * time.Second
}

// HasStartHook reports whether the kubelet runs a command in c as it starts.
func HasStartHook(c *corev1.Container) bool {
	return c.Lifecycle != nil && c.Lifecycle.PostStart != nil && c.Lifecycle.PostStart.Exec != nil
}
