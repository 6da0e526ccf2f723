package session

import (
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

const (
	// CPU use is real when a terminal's processes use cpuBudget within cpuWindow: 2% of a core.
	cpuWindow = 5 * time.Second
	cpuBudget = 100 * time.Millisecond

	// SampleInterval is the longest gap between scans that measures CPU use fairly. After a longer one,
	// all the use in the gap is taken to be recent, which errs towards active.
	SampleInterval = cpuWindow / 2
)

// sample is what one scan read of a terminal.
type sample struct {
	// began is before anything was read, and ended after.
	began, ended time.Time
	processes    []proc.Process
	// read is the terminal's access time, or zero if it is out of reach.
	read time.Time
	// wakeups is the sum over processes, if counted.
	wakeups uint64
	counted bool
	// relayed is whether a process elsewhere, such as a tmux server, reads this terminal.
	relayed bool
}

type cpuUse struct {
	at   time.Time
	used time.Duration
}

// activity works out from successive samples the latest moment at which a terminal may have been in use.
type activity struct {
	last   sample
	active time.Time
	cpuMeter
}

// observe takes the next sample and returns how long the terminal has surely been idle.
func (a *activity) observe(s sample) time.Duration {
	if a.active.IsZero() {
		a.active = s.ended // nothing is known of the time before
	} else {
		if at := a.lastInput(s); at.After(a.active) {
			a.active = at
		}
		if a.real(cpuBetween(a.last.processes, s.processes), s.ended) {
			a.active = s.ended
		}
	}
	a.last = s
	return s.ended.Sub(a.active)
}

// lastInput returns the latest moment since the last sample at which there may have been input, or zero.
func (a *activity) lastInput(s sample) time.Time {
	woke := !s.counted || !a.last.counted || s.wakeups != a.last.wakeups ||
		!slices.EqualFunc(s.processes, a.last.processes, func(p, q proc.Process) bool { return p.ID == q.ID })
	moved := !s.read.IsZero() && !a.last.read.IsZero() && !s.read.Equal(a.last.read)
	switch {
	case s.read.IsZero() && woke:
		return s.ended
	case s.read.IsZero():
		return time.Time{}
	case a.mayHideInput(s.read) && (moved || woke || s.relayed):
		// Stated relative to ended, to stay on the monotonic clock.
		return s.ended.Add(min(stepEnd(s.read).Sub(s.ended), 0))
	case moved:
		return s.ended // the wall clock was set
	}
	return time.Time{}
}

// mayHideInput is whether input since the last sample could have left the access time at read.
// Only then do wakeups add anything to it.
func (a *activity) mayHideInput(read time.Time) bool {
	return stepEnd(read).After(a.last.began)
}

func stepEnd(read time.Time) time.Time {
	const step = int64(proc.ReadStep / time.Second)
	// The kernel's coarse clock lags ours by up to one timer interrupt.
	const lag = 10 * time.Millisecond
	return time.Unix(read.Unix()/step*step+step, 0).Add(lag)
}

// cpuMeter tells real CPU use from that of a program that only ticks.
type cpuMeter struct {
	recent []cpuUse // within cpuWindow, oldest first
}

// real takes the use since the last call.
func (m *cpuMeter) real(used time.Duration, now time.Time) bool {
	m.recent = slices.DeleteFunc(m.recent, func(u cpuUse) bool { return now.Sub(u.at) >= cpuWindow })
	if used == 0 {
		return false
	}
	m.recent = append(m.recent, cpuUse{now, used})
	var sum time.Duration
	for i, u := range slices.Backward(m.recent) {
		if sum += u.used; sum >= cpuBudget {
			m.recent = slices.Delete(m.recent, 0, i) // older use can no longer matter
			return true
		}
	}
	return false
}

// cpuBetween includes children that came and went unseen, whose time shows up in their parent's ChildCPU.
func cpuBetween(before, after []proc.Process) time.Duration {
	gone := make(map[proc.ID]proc.Process, len(before))
	for _, p := range before {
		gone[p.ID] = p
	}
	var own, children time.Duration
	for _, p := range after {
		own += max(p.CPU-gone[p.ID].CPU, 0)
		children += max(p.ChildCPU-gone[p.ID].ChildCPU, 0)
		delete(gone, p.ID)
	}
	for _, p := range gone {
		children -= p.CPU + p.ChildCPU // counted while it lived
	}
	return own + max(children, 0)
}
