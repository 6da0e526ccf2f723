package proc

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of times in the stat file, on every architecture that Go supports.
const tick = 10 * time.Millisecond

// ID names one process, even after its PID is used again.
type ID struct {
	PID int
	// Start is the time from boot to the process's start.
	Start time.Duration
}

// maxClockStep is how far the wall clock may move against the time since boot before start times follow it.
const maxClockStep = time.Second

// bootClock keeps the time of boot steady, although no two readings of it agree. It is safe for concurrent use.
type bootClock struct{ boot atomic.Pointer[time.Time] }

var clock bootClock

// bootTime takes the time since boot, and the wall clock from just before and after that was read. With both,
// a pause between the readings does not pass for a step.
func (c *bootClock) bootTime(before time.Time, up time.Duration, after time.Time) time.Time {
	known := c.boot.Load()
	if known != nil && known.Sub(after.Add(-up)) <= maxClockStep && before.Add(-up).Sub(*known) <= maxClockStep {
		return *known
	}
	boot := after.Add(-up).Round(tick)
	c.boot.CompareAndSwap(known, &boot)
	return *c.boot.Load()
}

func bootTime() time.Time {
	var up unix.Timespec
	before := time.Now()
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // fails only for an unknown clock
	return clock.bootTime(before, time.Duration(up.Nano()), time.Now())
}

// StartedAt is when the process started, to the second.
func (id ID) StartedAt() time.Time { return bootTime().Add(id.Start).Truncate(time.Second).UTC() }

// Process is what the stat file says.
type Process struct {
	ID
	// Name is the kernel's short name: any 15 bytes that the process chose.
	Name            string
	Parent, Session int
	Threads         int
	// Terminal is the controlling terminal, or zero.
	Terminal Device
	// CPU is the time used by all threads, and ChildCPU by the children that were waited for.
	CPU, ChildCPU time.Duration
	// Dead is true of a zombie. A process whose first thread has ended looks like one but is not Dead.
	Dead bool
	// Exiting is true from the moment that the first thread starts to exit, and Kernel of the kernel's own threads.
	Exiting, Kernel bool
	// caught has a bit for each signal with a handler. It is read only for OpenSSH's servers.
	caught uint64
}

// Catches reports whether a process whose name starts with "sshd" has a handler for the signal.
func (p Process) Catches(signal unix.Signal) bool { return p.caught>>(signal-1)&1 != 0 }

// Process reads one process.
func (f FS) Process(pid int) (Process, error) {
	p, err := parseFile(unix.AT_FDCWD, f.path(pid, "stat"), parseStat)
	p.PID = pid
	return p, err
}

var errMalformed = errors.New("malformed stat file")

func parseStat(data []byte) (Process, error) {
	// The name may hold parentheses and spaces; nothing after it does.
	first, last := bytes.IndexByte(data, '('), bytes.LastIndexByte(data, ')')
	if first < 0 || last < first || len(data) < last+3 {
		return Process{}, errMalformed
	}
	var field [23]uint64 // numbered as in proc_pid_stat(5)
	rest := data[last+2:]
	state := rest[0]
	for i := 3; i < len(field); i++ {
		end := bytes.IndexByte(rest, ' ')
		if end < 0 {
			return Process{}, errMalformed
		}
		field[i], _ = number(rest[:end]) // a negative number means "none"
		rest = rest[end+1:]
	}
	var caught uint64
	if bytes.HasPrefix(data[first+1:], []byte("sshd")) {
		const sigcatch = 34 - len(field)
		if later := bytes.Fields(rest); len(later) > sigcatch {
			caught, _ = number(later[sigcatch])
		}
	}
	const exiting, kernelThread = 0x4, 0x200000 // PF_EXITING and PF_KTHREAD
	return Process{
		ID:       ID{Start: time.Duration(field[22]) * tick},
		Name:     string(data[first+1 : last]),
		Parent:   int(field[4]),
		Session:  int(field[6]),
		Terminal: Device(field[7]),
		CPU:      time.Duration(field[14]+field[15]) * tick,
		ChildCPU: time.Duration(field[16]+field[17]) * tick,
		Threads:  int(field[20]),
		Dead:     (state == 'Z' || state == 'X') && field[20] <= 1,
		Exiting:  field[9]&exiting != 0,
		Kernel:   field[9]&kernelThread != 0,
		caught:   caught,
	}, nil
}

// UID returns the real user. The owner of the process's folder will not do: it reads as root after a setuid.
func (f FS) UID(pid int) (uint64, error) {
	return statusField(f.path(pid, "status"), "\nUid:\t")
}

// Wakeups counts how often the process's threads went to sleep of their own accord. A reader does so
// after each keystroke. It opens one file for each thread.
func (f FS) Wakeups(p Process) (uint64, error) {
	const key = "\nvoluntary_ctxt_switches:\t"
	if p.Threads <= 1 {
		return statusField(f.path(p.PID, "status"), key)
	}
	tasks := f.path(p.PID, "task/")
	var threads []int
	if err := eachNumbered(tasks, func(e Entry) { threads = append(threads, e.PID) }); err != nil {
		return 0, err
	}
	var sum uint64
	for _, thread := range threads {
		n, err := statusField(tasks+strconv.Itoa(thread)+"/status", key)
		if err != nil {
			return 0, err
		}
		sum += n
	}
	return sum, nil
}

func statusField(path, key string) (uint64, error) {
	return parseFile(unix.AT_FDCWD, path, func(data []byte) (uint64, error) {
		first, _, _ := bytes.Cut(statusLine(data, key), []byte{'\t'})
		if n, ok := number(first); ok {
			return n, nil
		}
		return 0, fmt.Errorf("%s has no %s", path, key[1:len(key)-2])
	})
}

// statusLine can search for a line's start because the kernel escapes line breaks in the name.
func statusLine(status []byte, key string) []byte {
	_, rest, _ := bytes.Cut(status, []byte(key))
	line, _, _ := bytes.Cut(rest, []byte{'\n'})
	return line
}
