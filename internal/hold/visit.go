package hold

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/watchers"
)

const (
	// keptVisits applies to visits with a terminal and to those without, separately, so that a
	// script's execs do not push the visits of people off the list.
	keptVisits = 6
	// A terminal belongs to a visit if it starts within startLag of it. The node's clock may be
	// behind ours by clockSlack.
	startLag   = 10 * time.Second
	clockSlack = 2 * time.Second
)

// Visit is an exec, attach or port-forward that the API server admitted.
type Visit struct {
	User string `json:"user"`
	// Verb is "exec", "attach" or "portforward".
	Verb      string `json:"verb"`
	Container string `json:"container,omitempty"`
	// ContainerID is the end of the ID that the container had, for an attach. It tells a restart.
	ContainerID string    `json:"containerID,omitempty"`
	TTY         bool      `json:"tty,omitempty"`
	At          time.Time `json:"at"`
}

// Visits returns pod's latest visits, oldest first.
func Visits(pod metav1.Object) []Visit {
	return readJSON[[]Visit](pod, AnnotationVisits)
}

// RecordVisit adds visit to pod's list. A repeat without a terminal, within moments, is left out.
func RecordVisit(patch *podstatus.Patch, pod *corev1.Pod, visit Visit) {
	visits := Visits(pod)
	if !visit.TTY && slices.ContainsFunc(visits, func(v Visit) bool {
		return !v.TTY && v.User == visit.User && v.Verb == visit.Verb && v.Container == visit.Container && visit.At.Sub(v.At).Abs() < time.Second
	}) {
		return
	}
	if status := runningContainer(pod, visit.Container); visit.attachesTerminal() && status != nil {
		visit.ContainerID = shortID(status)
	}
	var kept []Visit
	count := map[bool]int{}
	for _, v := range slices.Backward(append(visits, visit)) {
		if count[v.TTY]++; count[v.TTY] <= keptVisits {
			kept = append(kept, v)
		}
	}
	slices.Reverse(kept)
	for !fits(encodeJSON(kept)) {
		kept = kept[1:]
	}
	patch.Annotation(AnnotationVisits, encodeJSON(kept))
}

// enteredSince reports whether someone asked for a terminal in pod around or after that time.
func enteredSince(pod *corev1.Pod, since, now time.Time) bool {
	return slices.ContainsFunc(Visits(pod), func(v Visit) bool { return v.TTY && v.At.After(since.Add(-startLag)) && !v.forged(now) })
}

// forged reports a visit in the future, which would never grow old. Whoever may edit the pod can write one.
func (v Visit) forged(now time.Time) bool { return v.At.After(now.Add(startLag)) }

// attribute names the Kubernetes user behind each session. Nothing in a process says who started it,
// so sessions are matched to visits by time, which is a best guess.
func attribute(pod *corev1.Pod, sessions []watchers.Session) []ReportedSession {
	if len(sessions) == 0 {
		return nil
	}
	visits, before := Visits(pod), ReadReport(pod)
	reported := make([]ReportedSession, len(sessions))
	for i, s := range sessions {
		reported[i] = ReportedSession{
			Kind: s.Kind, User: s.User, Command: s.Command, Terminal: s.Terminal, Container: s.Container, Reason: s.Reason, Port: s.Port, Since: s.Since,
		}
		if match := visitBehind(s, visits); match >= 0 {
			reported[i].KubernetesUser = plaintext.Line(visits[match].User, MaxUserName)
			visits = slices.Delete(visits, match, match+1)
		} else if before != nil {
			// Its visit may have dropped off the list.
			for _, old := range slices.Concat(before.Sessions, before.IdleTerminals) {
				if old.Kind == s.Kind && old.Terminal == s.Terminal && old.Since.Equal(s.Since) {
					reported[i].KubernetesUser = plaintext.Line(old.KubernetesUser, MaxUserName)
				}
			}
		}
	}
	return reported
}

// visitBehind returns the index of the visit that best explains s, or -1.
func visitBehind(s watchers.Session, visits []Visit) int {
	best := -1
	for i, v := range visits {
		lag := s.Since.Sub(v.At)
		switch {
		case !v.explains(s):
		case s.Since.IsZero(), s.Kind == watchers.SessionPortForward && lag >= -clockSlack:
			best = i // login-protector's tracker gives no time, and a forwarded port may be used much later. Take the latest visit.
		case lag < -clockSlack || lag > startLag:
		case best < 0 || lag.Abs() < s.Since.Sub(visits[best].At).Abs():
			best = i
		}
	}
	return best
}

// explains reports whether v is of a kind that can have started s.
func (v Visit) explains(s watchers.Session) bool {
	if forwards := v.Verb == "portforward"; forwards || s.Kind == watchers.SessionPortForward {
		return forwards && s.Kind == watchers.SessionPortForward
	}
	if s.Container != "" && v.Container != "" && s.Container != v.Container {
		return false
	}
	switch s.Kind {
	case watchers.SessionTerminal:
		return v.TTY
	case watchers.SessionExec:
		return v.Verb == "exec" && !v.TTY
	case watchers.SessionBusy, watchers.SessionSSH, watchers.SessionCPU, watchers.SessionPort:
		return false
	}
	return true
}

// MaxUserName is the most that is kept of a Kubernetes user's name.
const MaxUserName = 128
