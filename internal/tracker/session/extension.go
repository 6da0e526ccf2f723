package session

import (
	"maps"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/extendcommand"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// keepExtension is how long a request for more time is listed after its process was last seen.
const keepExtension = 2 * time.Minute

type extension struct {
	trackerapi.Session
	seen time.Time
}

// extensions remembers the requests for more time, by the process that made each.
type extensions map[proc.ID]*extension

// observe returns the requests to list. describe gives the session of a process.
func (e extensions) observe(f *family, now time.Time, describe func(proc.Process) trackerapi.Session) []trackerapi.Session {
	maps.DeleteFunc(e, func(_ proc.ID, known *extension) bool { return now.Sub(known.seen) >= keepExtension })
	for _, p := range f.all {
		by, asks := extendcommand.Asked(p.Name)
		// A child bears its parent's name between fork and exec.
		if !asks || f.get(p.Parent).Name == p.Name {
			continue
		}
		if known := e[p.ID]; known != nil {
			known.seen = now
		} else if len(e) < trackerapi.MaxSessions {
			e[p.ID] = &extension{describe(p), now}
			e[p.ID].Command = by
		}
	}
	var sessions []trackerapi.Session
	for _, known := range e {
		sessions = append(sessions, known.Session)
	}
	return sessions
}
