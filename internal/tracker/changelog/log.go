// Package changelog remembers in which scan each pod of a node last changed, and keeps the operator's request
// waiting until one has.
package changelog

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	// keepFollowed is how long a pod is followed after the last request for it. The operator asks far more often.
	keepFollowed = time.Hour
	// keepAbsent is the same for a pod that has no container, counted from its last change as well.
	keepAbsent = 2 * trackerapi.MaxWait
)

// Log is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	cursor  trackerapi.Cursor
	scanned time.Time
	pods    map[string]*pod
	changed chan struct{} // closed and replaced when a pod changes
}

type pod struct {
	request trackerapi.PodRequest
	touched time.Time // when it was last asked about, or lost its containers
	state   string
	scan    uint64 // the last that changed state
}

// New returns a log that follows no pod.
func New() *Log {
	return &Log{cursor: trackerapi.Cursor{Run: rand.Text()}, pods: map[string]*pod{}, changed: make(chan struct{})}
}

// Follow has later scans compared for a pod.
func (l *Log) Follow(request trackerapi.PodRequest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.pods[request.UID]
	if p == nil {
		p = &pod{}
		l.pods[request.UID] = p
	} else if p.request.IdleSeconds != request.IdleSeconds {
		p.state = "" // Another replica may have asked, and the leader must learn that its own timeout is gone.
	}
	p.request, p.touched = request, time.Now()
}

// Record takes in a scan, and returns its cursor.
func (l *Log) Record(containers []trackerapi.Container) trackerapi.Cursor {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cursor.Scan++
	l.scanned = time.Now()
	byPod, changed := l.containersByPod(containers), false
	for uid, p := range l.pods {
		if state := stateOf(byPod[p], p.request.IdleSeconds); state != p.state {
			p.state, p.scan, changed = state, l.cursor.Scan, true
			if state == "" {
				p.touched = l.scanned
			}
		}
		if age := l.scanned.Sub(p.touched); age >= keepFollowed || age >= keepAbsent && p.state == "" {
			delete(l.pods, uid)
		}
	}
	if changed {
		close(l.changed)
		l.changed = make(chan struct{})
	}
	return l.cursor
}

func (l *Log) containersByPod(containers []trackerapi.Container) map[*pod][]trackerapi.Container {
	owners := map[string][]*pod{}
	for _, p := range l.pods {
		for _, id := range p.request.ContainerIDs {
			owners[id] = append(owners[id], p)
		}
	}
	byPod := map[*pod][]trackerapi.Container{}
	for _, c := range containers {
		of := owners[c.ID]
		if named := l.pods[c.PodUID]; named != nil && !slices.Contains(of, named) {
			of = append(of, named)
		}
		for _, p := range of {
			byPod[p] = append(byPod[p], c)
		}
	}
	return byPod
}

// stateOf describes all that the operator would read of a pod, except that a session's idle time counts only as
// under or over the timeout.
func stateOf(containers []trackerapi.Container, idleSeconds float64) string {
	var lines []string
	for _, c := range containers {
		lines = append(lines, c.ID+" "+c.Error)
		for _, session := range slices.Concat(c.Sessions, c.Work) {
			idle := idleSeconds > 0 && session.IdleSeconds >= idleSeconds
			if session.ContainerID, session.IdleSeconds = c.ID, 0; idle {
				session.IdleSeconds = idleSeconds
			}
			line, _ := json.Marshal(session) // The reply has the same fields, and reports any error.
			lines = append(lines, string(line))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// Since returns the pods that have changed after a cursor of this log.
func (l *Log) Since(cursor trackerapi.Cursor) trackerapi.NodeChanges {
	changes, _, _ := l.since(cursor.Scan)
	return changes
}

// since returns what has changed after a scan, when the latest scan was, and a channel that closes at the next change.
func (l *Log) since(scan uint64) (changes trackerapi.NodeChanges, scanned time.Time, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for uid, p := range l.pods {
		if p.scan > scan {
			changes.Pods = append(changes.Pods, uid)
		}
	}
	changes.Cursor = l.cursor
	return changes, l.scanned, l.changed
}
