// Package tracker finds the processes that have a controlling terminal (Scanner)
// and reports them over HTTP (Server). It imports nothing of Kubernetes.
package tracker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"sort"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/holdfast-operator/holdfast/internal/trackerapi"
)

// Scanner reads a proc file system. Of each process it opens only stat and status,
// never the arguments or the environment, which often hold secrets.
type Scanner struct {
	// Proc is where the file system is mounted.
	Proc string
}

// Scan lists the live processes with a controlling terminal, other than the caller, by rising PID.
// It fails rather than leave out a process that it could not read: a short list would pass for a logout.
func (s Scanner) Scan() (trackerapi.Status, error) {
	root, err := procfs.NewFS(s.Proc)
	if err != nil {
		return trackerapi.Status{}, fmt.Errorf("opening the proc file system: %w", err)
	}
	procs, err := root.AllProcs()
	if err != nil {
		return trackerapi.Status{}, fmt.Errorf("listing processes: %w", err)
	}
	sort.Sort(procs)

	// The mount may belong to another PID namespace, in which we have another number.
	self := os.Getpid()
	if p, err := root.Self(); err == nil {
		self = p.PID
	}

	status := trackerapi.Status{Processes: []trackerapi.Process{}}
	users := userNames{}
	for _, p := range procs {
		if p.PID == self {
			continue
		}
		err := add(&status, p, users)
		if err != nil && !exited(err) {
			return trackerapi.Status{}, fmt.Errorf("reading process %d: %w", p.PID, err)
		}
	}
	return status, nil
}

// add counts p if it has a terminal, and lists it while there is room.
func add(status *trackerapi.Status, p procfs.Proc, users userNames) error {
	stat, err := p.Stat()
	if err != nil {
		return err
	}
	if stat.TTY == 0 || dead(stat) {
		return nil
	}
	if len(status.Processes) < trackerapi.MaxProcesses {
		// The owner of the process's folder will not do: it reads as root after a setuid.
		details, err := p.NewStatus()
		if err != nil {
			return err
		}
		status.Processes = append(status.Processes, trackerapi.Process{
			PID:      strconv.Itoa(p.PID),
			Command:  strings.ToValidUTF8(stat.Comm, "\uFFFD"),
			User:     users.lookup(details.UIDs[0]),
			Terminal: terminalName(uint32(stat.TTY)),
		})
	}
	status.Total++
	return nil
}

// exited tells a process that is gone, before the open or before the read, from one we cannot read.
func exited(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
}

// dead is true of a zombie. A process whose first thread has ended looks like one but still runs.
func dead(stat procfs.ProcStat) bool {
	return (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1
}

// terminalName names a device number in the encoding of the stat file.
func terminalName(device uint32) string {
	major, minor := device>>8&0xfff, device&0xff|device>>12&0xfff00
	switch {
	case major >= 136 && major <= 143:
		return fmt.Sprintf("pts/%d", (major-136)<<8+minor)
	case major == 4 && minor < 64:
		return fmt.Sprintf("tty%d", minor)
	case major == 4:
		return fmt.Sprintf("ttyS%d", minor-64)
	case major == 5 && minor == 1:
		return "console"
	}
	return fmt.Sprintf("%d:%d", major, minor)
}

// userNames remembers look-ups for the length of one scan.
type userNames map[uint64]string

func (u userNames) lookup(uid uint64) string {
	name, ok := u[uid]
	if !ok {
		name = strconv.FormatUint(uid, 10)
		if found, err := user.LookupId(name); err == nil {
			name = found.Username
		} else if uid == 0 {
			name = "root"
		}
		u[uid] = name
	}
	return name
}
