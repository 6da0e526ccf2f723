package session

import (
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

const (
	// CPU use is sustained when it is at least loadShare of a core in each of loadPeriods periods in a row.
	loadShare   = 0.05
	loadPeriods = 3
	// minLoadPeriod is a little under the default polling interval, so that each poll ends a period.
	minLoadPeriod = 1500 * time.Millisecond

	// Before anything is measured, as after a restart, a process is presumed to be at work if it is at least
	// presumedAge old and has used presumedShare of a core over its life.
	presumedAge   = 10 * time.Second
	presumedShare = 0.25
)

// cpuLoad finds sustained CPU use in a set of processes. Its session is named after the busiest one. It goes idle
// while that process rests, and ends once the process has exited and the others are quiet.
type cpuLoad struct {
	// began and base are the start of the current period.
	began time.Time
	base  []proc.Process
	// streak counts the busy periods in a row, and streakBase is the start of the first.
	streak     int
	streakBase []proc.Process

	// busiest is zero while there is no session.
	busiest proc.Process
	// provisional is set while busiest is presumed, or has exited. The session then ends with the first quiet period.
	provisional bool
	active      time.Time
}

// observe reports whether there is a session.
func (l *cpuLoad) observe(processes []proc.Process, now time.Time) bool {
	if l.began.IsZero() {
		l.presume(processes, now)
	} else if period := now.Sub(l.began); period >= minLoadPeriod {
		l.endPeriod(processes, cpuBetween(l.base, processes).Seconds() >= loadShare*period.Seconds(), now)
	}
	return l.busiest.PID != 0
}

func (l *cpuLoad) presume(processes []proc.Process, now time.Time) {
	l.began, l.base = now, processes
	for _, p := range processes {
		if age := now.Sub(p.StartedAt()); age >= presumedAge && p.CPU.Seconds() >= presumedShare*age.Seconds() && p.CPU > l.busiest.CPU {
			l.busiest, l.provisional, l.active = p, true, now
		}
	}
}

func (l *cpuLoad) endPeriod(processes []proc.Process, busy bool, now time.Time) {
	// The streak starts again, or the process that waited for the busiest would inherit its use and its session.
	if l.busiest.PID != 0 && !l.provisional && !slices.ContainsFunc(processes, func(p proc.Process) bool { return p.ID == l.busiest.ID }) {
		l.provisional, l.streak = true, 0
	} else if !busy {
		l.streak, l.streakBase = 0, nil
	} else if l.streak++; l.streak == 1 {
		l.streakBase = l.base
	}
	switch {
	case !busy && l.provisional:
		l.busiest, l.provisional = proc.Process{}, false
	case l.streak == loadPeriods:
		l.busiest, l.provisional, l.active = busiest(l.streakBase, processes), false, now
	case l.streak > loadPeriods || l.provisional:
		l.active = now
	}
	l.began, l.base = now, processes
}

// busiest counts a process's finished children too, so that a build is named after make and not after one compiler.
func busiest(before, after []proc.Process) proc.Process {
	earlier := make(map[proc.ID]proc.Process, len(before))
	for _, p := range before {
		earlier[p.ID] = p
	}
	var most proc.Process
	mostUsed := time.Duration(-1)
	for _, p := range after {
		used := p.CPU + p.ChildCPU - earlier[p.ID].CPU - earlier[p.ID].ChildCPU
		if used > mostUsed {
			most, mostUsed = p, used
		}
	}
	return most
}
