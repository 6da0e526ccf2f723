// Package podview reads a pod's hold from the conditions and annotations that the operator writes. It makes no API call.
package podview

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

// State is a pod's hold in one word.
type State string

// The states, which docs/reference/cli.md describes.
const (
	Held        State = "Held"
	Idle        State = "Idle"
	Unknown     State = "Unknown"
	Released    State = "Released"
	Expired     State = "Expired"
	Pending     State = "Pending"
	Ending      State = "Ending"
	NotEnrolled State = "NotEnrolled"
	NotOptedIn  State = "NotOptedIn"
)

// Pod is one item of `holdfast status -o json`. Scripts depend on its fields.
type Pod struct {
	Kind      string                 `json:"kind"`
	Namespace string                 `json:"namespace"`
	Name      string                 `json:"name"`
	Node      string                 `json:"node,omitempty"`
	State     State                  `json:"state"`
	Held      bool                   `json:"held"`
	Message   string                 `json:"message"`
	Since     time.Time              `json:"since,omitzero"`
	Sessions  []hold.ReportedSession `json:"sessions,omitempty"`
	// IdleTerminals hold nothing, so an eviction would end them.
	IdleTerminals []hold.ReportedSession `json:"idleTerminals,omitempty"`
	Drain         *hold.Drain            `json:"drain,omitempty"`
	Problems      []string               `json:"problems,omitempty"`
	// Protect is the value of the nearest label, and ProtectFrom the object that has it. They are empty if
	// the user may not read that object.
	Protect     hold.Protection `json:"protect,omitempty"`
	ProtectFrom string          `json:"protectFrom,omitempty"`
	Activity    Activity        `json:"activity"`
	// ByHand is set while a hold by hand is in force or has been asked for.
	ByHand *ByHand `json:"-"`
	// Stale is set if the operator is down, so that all this is only what it last recorded.
	Stale bool `json:"stale,omitempty"`
}

// Who names each person or probe behind the hold, or at an idle terminal, once.
func (p Pod) Who() []string {
	var names []string
	for _, s := range slices.Concat(p.Sessions, p.IdleTerminals) {
		name := s.Who()
		if s.Kind == watchers.SessionCPU && s.User == "" {
			name = "CPU use"
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// UnknownSettings stands in for settings that have not been read. It has no maximums, so that an
// annotation is not blamed for passing one that the admin has raised.
func UnknownSettings() settings.Settings {
	s := settings.Default()
	s.Holds.MaxIdleTimeout, s.Holds.MaxDrainDeadline = math.MaxInt64, math.MaxInt64
	return s
}

// View describes any pod.
func (v Viewer) View(pod *corev1.Pod) Pod {
	p := Pod{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, Activity: Activity{State: ActivityUnknown}}
	if _, err := hold.OptedIn(pod); err != nil {
		p.Problems = []string{err.Error()}
	}
	m := v.Membership(pod)
	// The operator may know of a label that the user cannot read, and may not have ended a hold yet.
	recorded := hold.Enrolled(pod) && (len(v.unreadLabels(pod, m)) > 0 || podstatus.IsTrue(pod, hold.ConditionHeld))
	if !m.Managed && !recorded {
		p.State, p.Message = NotOptedIn, v.whyNotOptedIn(pod, m)
		return p
	}
	if m.Protection.On() {
		p.Protect, p.ProtectFrom = m.Protection, SourceOf(pod, m.From).String()
	}
	options := hold.OptionsFor(pod, m, v.Settings)
	p.Problems = append(p.Problems, options.Problems...)
	p.readState(pod, options)
	if p.State == NotEnrolled && v.MayMisjudge(pod) {
		p.Message += ", unless it has opted out through " + v.unreadClause(pod, m)
	}
	if p.State != Unknown {
		p.Activity = activityOf(pod)
	}
	p.ByHand = v.byHand(pod, m, options)
	// A copied manifest brings another pod's report along.
	if report := hold.ReadReport(pod); report != nil && hold.Enrolled(pod) && p.State != Ending {
		// Some times decode but do not encode, and one pod's must not fail the whole list.
		if _, err := json.Marshal(report); err != nil {
			return p
		}
		p.Drain = report.Drain
		if p.Held || p.State == Expired {
			p.Sessions = report.Sessions
		} else if p.IdleTerminals = report.IdleTerminals; len(p.IdleTerminals) > 0 {
			p.Message += ", but an eviction would end " + output.Count(len(p.IdleTerminals), "idle terminal")
		}
	}
	return p
}

func (p *Pod) readState(pod *corev1.Pod, options hold.Options) {
	var recorded corev1.PodCondition
	if c := podstatus.Condition(pod, hold.ConditionHeld); c != nil {
		recorded = *c
	}
	p.Held, p.Since, p.Message = recorded.Status == corev1.ConditionTrue, recorded.LastTransitionTime.UTC(), recorded.Message
	unreachable := podstatus.Condition(pod, hold.ConditionUnreachable)
	switch {
	case pod.DeletionTimestamp != nil || podstatus.Finished(pod):
		p.State, p.Held, p.Since, p.Message = Ending, false, time.Time{}, "the pod has finished or is being deleted"
	case !hold.Enrolled(pod):
		p.State, p.Held, p.Since, p.Message = NotEnrolled, false, time.Time{}, "the pod has opted in, but the operator has not taken it on, so nothing protects it"
	case options.Released != "" && p.Held:
		p.State, p.Message = Held, options.Released+", but the operator has not ended the hold yet"
	case options.Released != "":
		p.State, p.Message = Released, options.Released
	case options.ReleaseOnce && p.Held:
		p.State, p.Message = Held, "the pod was released once, but the operator has not ended the hold yet"
	case recorded.Reason == hold.ReasonReleasedOnce:
		p.State = Released
	case recorded.Reason == hold.ReasonDeadline:
		p.State = Expired
	case unreachable != nil:
		p.State, p.Since, p.Message = Unknown, unreachable.LastTransitionTime.UTC(), "cannot tell whether the pod is in use: "+unreachable.Message
		if p.Held {
			p.Message = recorded.Message + " (" + unreachable.Message + ")"
		}
	case recorded.Reason == hold.ReasonUnknown || recorded.Reason == hold.ReasonUnknownTimeout:
		p.State = Unknown
	case p.Held:
		p.State = Held
	case recorded.Reason == hold.ReasonReleased:
		p.State = Released
	case pod.Status.Phase == corev1.PodPending:
		p.State, p.Message = Pending, "the pod has not started"
	default:
		p.State, p.Message = Idle, "nobody is working in the pod"
	}
}

// Pointers returns the address of each of pods.
func Pointers(pods []corev1.Pod) []*corev1.Pod {
	pointers := make([]*corev1.Pod, len(pods))
	for i := range pods {
		pointers[i] = &pods[i]
	}
	return pointers
}
