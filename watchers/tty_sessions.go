package watchers

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// maxIdleSeconds keeps a number that a tracker made up from overflowing a time.Duration.
const maxIdleSeconds = 10 * 365 * 24 * 60 * 60

// sessionKinds lacks the terminal, which any other kind is taken for.
var sessionKinds = map[trackerapi.Kind]SessionKind{
	trackerapi.KindCommand:     SessionCommand,
	trackerapi.KindExec:        SessionExec,
	trackerapi.KindSSH:         SessionSSH,
	trackerapi.KindPortForward: SessionPortForward,
	trackerapi.KindCPU:         SessionCPU,
	trackerapi.KindPort:        SessionPort,
	trackerapi.KindExtension:   SessionExtension,
}

// sessionSorter decides which of the sessions that were reported for one pod are in use.
type sessionSorter struct {
	pod *corev1.Pod
	// counts is empty if only terminals count.
	counts      work.List
	idleTimeout time.Duration
	ignore      func(*corev1.Pod, Session) bool
	now         time.Time
}

// sortedSessions has the tracker's sessions oldest first, then the busy probe's, then any requests for more time.
type sortedSessions struct {
	inUse, idle []Session
	// ignoredSome is set if TTYConfig.Ignore left out a session, which it may not do once that has lasted longer.
	ignoredSome bool
}

func (s sessionSorter) sort(reported []trackerapi.Session, busy *Session) sortedSessions {
	var found sortedSessions
	var extensions []Session
	var names map[string]string
	if len(reported) > 0 {
		names = podstatus.ContainerNames(s.pod)
	}
	for _, r := range reported {
		session := s.session(r, names[r.ContainerID])
		counts := s.isWork(session)
		switch {
		case !counts && session.Kind != SessionTerminal && session.Kind != SessionExtension:
		case s.ignored(session, r.InExec):
			found.ignoredSome = true
		case session.Kind == SessionExtension:
			if by, err := duration.Parse(session.Command); err == nil && by > 0 && s.counts != "" {
				extensions = append(extensions, session)
			}
		case counts && (session.Kind == SessionCommand || s.idleTimeout == 0 || r.IdleSeconds < s.idleTimeout.Seconds()):
			found.inUse = append(found.inUse, session)
		default:
			idle := time.Duration(min(max(r.IdleSeconds, 0), maxIdleSeconds) * float64(time.Second))
			session.LastActive = s.now.Add(-idle).Truncate(time.Second).UTC()
			found.idle = append(found.idle, session)
		}
	}
	found.inUse, found.idle = oldestSessions(found.inUse), oldestSessions(found.idle)

	if busy != nil {
		session := cleanBusy(*busy)
		if s.idleTimeout > 0 && !session.LastActive.IsZero() && s.now.Sub(session.LastActive) >= s.idleTimeout {
			found.idle = append(found.idle, session)
		} else {
			session.LastActive = time.Time{}
			found.inUse = append(found.inUse, session)
		}
	}
	if len(found.inUse) > 0 {
		found.inUse = append(found.inUse, oldestSessions(extensions)...)
	}
	return found
}

func (s sessionSorter) session(r trackerapi.Session, container string) Session {
	if trackerapi.StillRuntime(r.Command) {
		r.Command = "" // A poll right after an exec can catch the runtime just before it becomes the shell.
	}
	session := Session{
		Kind:      cmp.Or(sessionKinds[r.Kind], SessionTerminal),
		User:      plaintext.Line(r.User, maxText),
		Command:   plaintext.Line(r.Command, maxText),
		Terminal:  plaintext.Line(r.Terminal, maxText),
		Container: container,
		Since:     plausible(r.StartedAt),
	}
	if r.Port > 0 && r.Port <= 65535 {
		session.Port = r.Port
	}
	return session
}

// ignored also drops the CPU use of an exec that is ignored.
func (s sessionSorter) ignored(session Session, inExec bool) bool {
	if s.ignore == nil {
		return false
	}
	exec := session
	exec.Kind = SessionExec
	return s.ignore(s.pod, session) || inExec && s.ignore(s.pod, exec)
}

// isWork reports whether the pod counts this kind of session.
func (s sessionSorter) isWork(session Session) bool {
	switch session.Kind {
	case SessionCommand:
		return true
	case SessionTerminal:
		return s.counts == "" || s.counts.Has(work.Terminal)
	case SessionExec:
		return s.counts.Has(work.Exec)
	case SessionSSH:
		return s.counts.Has(work.SSH)
	case SessionPortForward:
		return s.counts.Has(work.PortForward)
	case SessionCPU:
		return s.counts.Has(work.CPU)
	case SessionPort:
		return slices.Contains(s.counts.Ports(), session.Port)
	}
	return false
}

// oldestSessions sorts and bounds a list. Past the bound terminals are kept first, since they must be warned.
func oldestSessions(sessions []Session) []Session {
	byAge := func(a, b Session) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Container, b.Container), cmp.Compare(a.Terminal, b.Terminal),
			cmp.Compare(a.Command, b.Command), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Port, b.Port))
	}
	slices.SortStableFunc(sessions, byAge)
	if len(sessions) > trackerapi.MaxSessions {
		slices.SortStableFunc(sessions, func(a, b Session) int { return cmp.Compare(min(len(b.Terminal), 1), min(len(a.Terminal), 1)) })
		sessions = sessions[:trackerapi.MaxSessions]
		slices.SortStableFunc(sessions, byAge)
	}
	return slices.Clone(sessions)
}

func cleanBusy(s Session) Session {
	return Session{
		Kind:       SessionBusy,
		User:       plaintext.Line(s.User, maxText),
		Command:    plaintext.Line(s.Command, maxText),
		Container:  plaintext.Line(s.Container, maxText),
		Since:      plausible(s.Since),
		Reason:     plaintext.Line(s.Reason, maxReason),
		LastActive: plausible(s.LastActive),
	}
}

// plausible drops a time that a tracker made up and that could not be written as JSON again.
func plausible(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 1970 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}
