package session

import (
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/connection"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

const (
	// maxTrees bounds the execs and ssh connections that are followed in one pod. The rest count as active.
	maxTrees = 128
	// maxIOFiles bounds the io files that one scan of a pod reads. The processes past it count by CPU use alone.
	maxIOFiles = 512
	// maxTrafficInterval is the longest gap between looks at a quiet tree's connections, which cost the most.
	maxTrafficInterval = 30 * time.Second
	// eventBytes is the size of a write to an eventfd, by which the threads of an idle program wake each other.
	eventBytes = 8
)

// tree works out when an exec or an ssh connection, with all that it started, was last active.
type tree struct {
	active    time.Time
	processes []proc.Process
	meter     cpuMeter
	written   map[proc.ID]proc.IO
	// traffic is the sum over the tree's connections at the time measured.
	traffic  uint64
	measured time.Time

	relay  relay   // of an ssh connection
	tunnel tunnel  // of an ssh connection that has only terminals
	load   cpuLoad // of an exec
}

// observe takes the files that it reads out of budget.
func (t *tree) observe(fs proc.FS, sockets *connection.Meter, processes []proc.Process, now time.Time, budget *int) {
	wrote := t.wrote(fs, processes, budget)
	working := !t.active.IsZero() && t.meter.real(cpuBetween(t.processes, processes), now)
	t.processes = processes
	if t.active.IsZero() || wrote || working {
		t.active = now
		return
	}
	// A program that talks to a database with send and recv moves no counter of its own.
	if now.Sub(t.measured) >= min(now.Sub(t.active)/4, maxTrafficInterval) {
		traffic, ok := sockets.Bytes(pidsOf(processes))
		if !ok {
			return
		}
		if traffic != t.traffic {
			t.active = now
		}
		t.traffic, t.measured = traffic, now
	}
}

// wrote ignores reading, since a loop around sleep reads that program's libraries on every turn.
func (t *tree) wrote(fs proc.FS, processes []proc.Process, budget *int) (wrote bool) {
	written := make(map[proc.ID]proc.IO, len(processes))
	for _, p := range processes {
		if *budget--; *budget < 0 {
			break
		}
		io, err := fs.IO(p.PID)
		if err != nil {
			continue
		}
		last := t.written[p.ID]
		bytes, calls := io.Written-last.Written, io.Writes-last.Writes
		wrote = wrote || bytes > 0 && (p.Threads == 1 || bytes != calls*eventBytes)
		written[p.ID] = io
	}
	t.written = written
	return wrote
}
