package podview

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

// ActivityState says what is known of a pod's last activity.
type ActivityState string

// The states of an Activity.
const (
	ActivityNow     ActivityState = "Active"
	ActivityIdle    ActivityState = "Idle"
	ActivityNever   ActivityState = "NeverUsed"
	ActivityUnknown ActivityState = "Unknown"
)

// Activity is when someone last worked in a pod. Scripts depend on its fields.
type Activity struct {
	State ActivityState `json:"state"`
	// IdleSince is when the last work was done, or since when none has been seen.
	IdleSince time.Time `json:"idleSince,omitzero"`
}

func activityOf(pod *corev1.Pod) Activity {
	switch a := hold.ActivityOf(pod); {
	case a.Now:
		return Activity{State: ActivityNow}
	case a.IdleSince.IsZero():
		return Activity{State: ActivityUnknown}
	case a.Never:
		return Activity{ActivityNever, a.IdleSince}
	default:
		return Activity{ActivityIdle, a.IdleSince}
	}
}

// Cell is the activity as a table shows it.
func (a Activity) Cell(now time.Time) string {
	switch a.State {
	case ActivityNow:
		return "now"
	case ActivityIdle:
		return output.Age(a.IdleSince, now) + " ago"
	case ActivityNever:
		return "never in " + output.Age(a.IdleSince, now)
	}
	return "unknown"
}

// IdleFor reports whether the pod is known to have had no work for d, and nobody has asked to keep it.
func (p Pod) IdleFor(d time.Duration, now time.Time) bool {
	byHand := p.ByHand != nil && p.ByHand.Until.After(now)
	return p.State == Idle && !byHand && !p.Activity.IdleSince.IsZero() && now.Sub(p.Activity.IdleSince) >= d
}
