package deadline

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/watchers"
)

// An attach is admitted before it connects, and shows nothing that was written meanwhile. Nothing tells when it has
// connected, so the warning is repeated after the usual time and after that of a slow node.
const attachDelay, slowAttachDelay = time.Second, 15 * time.Second

// maxAttempts is for a terminal that cannot be written. A sidecar is denied a new one until the runtime has started
// its shell, but for good if that runs as another user.
const maxAttempts = 3

// audience says which of a pod's terminals have had its current warning.
type audience struct {
	uid  types.UID
	at   time.Time
	told []watchers.Session
	// before stands in for told if an earlier process gave the warning: it reached what began until then.
	before time.Time
	// failed counts the attempts at each terminal that is to be tried again.
	failed map[string]int
}

// stillFailing returns failed as it is after another attempt.
func (a audience) stillFailing(failures []trackerapi.WarnFailure) map[string]int {
	failed := map[string]int{}
	for _, f := range failures {
		if attempts := a.failed[f.Terminal] + 1; f.Terminal != "" && attempts < maxAttempts {
			failed[f.Terminal] = attempts
		}
	}
	return failed
}

// latecomers reports whether a terminal has missed the warning, and names those that have. No names mean all,
// as after an attach, which joins a terminal that is as old as its container. wait is when to ask again, or zero.
func (a audience) latecomers(pod *corev1.Pod, seen hold.Observation, now time.Time) (missed bool, names []string, wait time.Time) {
	for _, delay := range []time.Duration{slowAttachDelay, attachDelay} {
		if connected := hold.LastAttach(pod, now).Add(delay); connected.After(a.at) {
			if !now.Before(connected) {
				return true, nil, time.Time{}
			}
			wait = connected
		}
	}
	for _, s := range seen.Value {
		told := !s.Since.After(a.before) || slices.ContainsFunc(a.told, func(t watchers.Session) bool {
			return t.Terminal == s.Terminal && t.Container == s.Container && t.Since.Equal(s.Since)
		})
		if !told && seen.State == watchers.Present && s.Kind == watchers.SessionTerminal {
			names = append(names, s.Terminal)
		}
	}
	if again := a.at.Add(warnRetry); len(names) > 0 || !now.Before(again) {
		names = append(names, slices.Sorted(maps.Keys(a.failed))...)
	} else if len(a.failed) > 0 && (wait.IsZero() || again.Before(wait)) {
		wait = again
	}
	return len(names) > 0, names, wait
}
