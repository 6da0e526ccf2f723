package hold

import (
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Report is the detail behind a pod's conditions, for the command line and for scripts. It is in
// AnnotationReport while the pod is held or has a deadline or an idle terminal. Whoever may edit the pod
// can forge it until the operator overwrites it, so no decision rests on it.
type Report struct {
	Sessions []ReportedSession `json:"sessions,omitempty"`
	// IdleTerminals are open in a pod that is not held.
	IdleTerminals []ReportedSession `json:"idleTerminals,omitempty"`
	// IdleTimeout and DrainDeadline are the values in force for this pod.
	IdleTimeout      metav1.Duration `json:"idleTimeout"`
	DrainDeadline    metav1.Duration `json:"drainDeadline"`
	MaxDrainDeadline metav1.Duration `json:"maxDrainDeadline"`
	// Drain is set once an eviction or a delete has been refused.
	Drain *Drain `json:"drain,omitempty"`
}

// ReportedSession is one reason why a pod is held.
type ReportedSession struct {
	Kind watchers.SessionKind `json:"kind"`
	// KubernetesUser is who ran the exec, attach or port-forward behind it, if we saw it.
	KubernetesUser string    `json:"kubernetesUser,omitempty"`
	User           string    `json:"user,omitempty"`
	Command        string    `json:"command,omitempty"`
	Terminal       string    `json:"terminal,omitempty"`
	Container      string    `json:"container,omitempty"`
	Reason         string    `json:"reason,omitempty"`
	Port           int       `json:"port,omitempty"`
	Since          time.Time `json:"since,omitzero"`
	// Until is the end of a hold by hand.
	Until time.Time `json:"until,omitzero"`
}

// Drain is a pod's deadline, most often that of an eviction that has been refused and is still being tried.
type Drain struct {
	RequestedBy string    `json:"requestedBy"`
	Since       time.Time `json:"since"`
	Deadline    time.Time `json:"deadline"`
	// Cause is empty for a drain that an uncordon would cancel.
	Cause Cause `json:"cause,omitempty"`
}

// Cause says why a deadline stands although nothing may be evicting the pod just now.
type Cause string

const (
	// CauseReturned is a drain that was cancelled earlier in the same hold and has come back.
	CauseReturned Cause = "DrainReturned"
	// CauseMaxHold is a hold that has reached its maximum age. RequestedBy then names no user.
	CauseMaxHold Cause = "MaxHold"
)

// The causes of a refused delete. With CauseDelete, RequestedBy is a user or a Job. With the others it is an
// object, such as "deployment/web" or "namespace/team".
const (
	CauseDelete           Cause = "Delete"
	CauseRollout          Cause = "Rollout"
	CauseScaleDown        Cause = "ScaleDown"
	CauseOwnerDeleted     Cause = "OwnerDeleted"
	CauseNamespaceDeleted Cause = "NamespaceDeleted"
)

// ReadReport returns pod's report, or nil if it has none that can be read.
func ReadReport(pod metav1.Object) *Report {
	return readJSON[*Report](pod, AnnotationReport)
}

// SetReport writes the report for verdict, or removes it if there is nothing to report.
func SetReport(patch *podstatus.Patch, options Options, verdict Verdict) {
	if !verdict.Held && verdict.Drain == nil && len(verdict.IdleTerminals) == 0 {
		patch.Annotation(AnnotationReport, nil)
		return
	}
	report := Report{
		Sessions:         verdict.Sessions,
		IdleTerminals:    verdict.IdleTerminals,
		IdleTimeout:      metav1.Duration{Duration: options.IdleTimeout},
		DrainDeadline:    metav1.Duration{Duration: options.DrainDeadline},
		MaxDrainDeadline: metav1.Duration{Duration: options.MaxDrainDeadline},
		Drain:            verdict.Drain,
	}
	for _, list := range []*[]ReportedSession{&report.IdleTerminals, &report.Sessions} {
		for len(*list) > 0 && !fits(encodeJSON(report)) {
			*list = (*list)[:len(*list)-1]
		}
	}
	patch.Annotation(AnnotationReport, encodeJSON(report))
}

// String describes the session in a few words, with no value that changes as time passes.
func (s ReportedSession) String() string {
	var text string
	switch s.Kind {
	case watchers.SessionBusy:
		text = "the pod's busy probe says so"
		if s.Reason != "" {
			text = fmt.Sprintf("the pod's busy probe says %q", s.Reason)
		}
	case watchers.SessionCommand:
		text = fmt.Sprintf("%s runs %q under holdfast-tracker hold", s.Who(), s.Command)
	case watchers.SessionExec:
		text = s.Who() + " runs a command through exec"
		if s.Command != "" {
			text = fmt.Sprintf("%s runs %q through exec", s.Who(), s.Command)
		}
	case watchers.SessionSSH:
		text = s.Who() + " is connected by ssh"
	case watchers.SessionPortForward:
		text = fmt.Sprintf("%s forwards port %d", s.Who(), s.Port)
	case watchers.SessionPort:
		text = fmt.Sprintf("port %d has connections", s.Port)
	case watchers.SessionCPU:
		text = "the CPU is in use"
		if s.Command != "" {
			text = fmt.Sprintf("%q uses the CPU", s.Command)
		}
	case SessionSignal:
		text = "held by " + s.Who()
	case SessionManual:
		if text = "held by hand until " + Timestamp(s.Until); s.Reason != "" {
			text += fmt.Sprintf(" for %q", s.Reason)
		}
		return text
	default:
		text = s.Who() + " has a terminal open"
		if s.Command != "" {
			text = fmt.Sprintf("%s runs %q", s.Who(), s.Command)
		}
		if s.Terminal != "" {
			text += " on " + s.Terminal
		}
	}
	if s.Container != "" {
		text += " in container " + s.Container
	}
	if !s.Since.IsZero() {
		text += " since " + Timestamp(s.Since)
	}
	return text
}

// Who is the best name that we have for the person behind the session.
func (s ReportedSession) Who() string {
	switch {
	case s.KubernetesUser != "":
		return s.KubernetesUser
	case s.User != "":
		return "local user " + s.User
	case s.Kind == watchers.SessionBusy:
		return "busy probe"
	case s.Kind == SessionSignal:
		return "Signal " + s.Reason
	case s.Kind == SessionManual:
		return "by hand"
	case s.Kind == watchers.SessionPort:
		return fmt.Sprint("port ", s.Port)
	}
	return "someone"
}

// readJSON returns the zero value for an annotation that is missing or has been mangled.
func readJSON[T any](obj metav1.Object, key string) T {
	var value, zero T
	// A live pod's annotation is not cut as a cached one's is, and "[{},{},...]" grows a lot when decoded.
	if text := obj.GetAnnotations()[key]; text == "" || !fits(&text) || json.Unmarshal([]byte(text), &value) != nil {
		return zero
	}
	return value
}

// encodeJSON returns nil, which removes an annotation, for a value that cannot be encoded. Only a
// time that someone forged into an earlier record can cause that.
func encodeJSON[T any](value T) *string {
	data, err := json.Marshal(value)
	if err != nil {
		return nil
	}
	return new(string(data))
}
