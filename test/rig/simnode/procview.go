package simnode

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// newProcDir makes a view of /proc that has no processes yet.
func newProcDir(parent string) (string, error) {
	dir, err := os.MkdirTemp(parent, "proc-")
	if err != nil {
		return "", err
	}
	for _, name := range []string{"self", "stat", "uptime"} {
		if err := os.Symlink(filepath.Join("/proc", name), filepath.Join(dir, name)); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// followProcesses keeps each pod's view in step with what its shells start.
func (n *Node) followProcesses(context.Context) {
	var table processTable
	defer func() { n.processes = table }()
	for _, box := range n.allSandboxes() {
		box.mu.Lock()
		if !box.removed && len(box.members) > 0 {
			if table == nil {
				table = readProcessTable(n.processes)
			}
			if err := box.refreshView(table); err != nil {
				_, _ = fmt.Fprintf(&n.log, "%s: %v\n", box.name, err)
			}
		}
		box.mu.Unlock()
	}
}

// procStat is what the node needs of /proc/PID/stat.
type procStat struct {
	pid, parent, session int
	started              uint64
	zombie               bool
}

type processTable map[int]procStat

// readProcessTable reads only the processes that are not in the previous table, because reading all
// of them ten times a second would take much of a core. An entry may therefore be out of date.
func readProcessTable(previous processTable) processTable {
	table := processTable{}
	procs, _ := procfs.AllProcs() // without /proc, adopt has failed already
	for _, proc := range procs {
		if stat, known := previous[proc.PID]; known {
			table[proc.PID] = stat
		} else if stat, err := readStat(proc.PID); err == nil {
			table[proc.PID] = stat
		}
	}
	return table
}

// readStat parses four fields. procfs scans all fifty with fmt, which is slow under the race detector.
func readStat(pid int) (procStat, error) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return procStat{}, err
	}
	// The fields follow the command's name, which is in parentheses and may hold any character.
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	if len(fields) < 20 {
		return procStat{}, fmt.Errorf("process %d has a short stat file: %q", pid, data)
	}
	parent, parentErr := strconv.Atoi(fields[1])
	session, sessionErr := strconv.Atoi(fields[3])
	started, startedErr := strconv.ParseUint(fields[19], 10, 64)
	return procStat{pid, parent, session, started, fields[0] == "Z"}, errors.Join(parentErr, sessionErr, startedErr)
}

// member returns the process's state if it is alive and belongs to the pod.
// The start time tells it from another process that was given the same PID.
func (s *sandbox) member(pid int) (procStat, bool) {
	started, known := s.members[pid]
	if !known {
		return procStat{}, false
	}
	stat, err := readStat(pid)
	return stat, err == nil && stat.started == started && !stat.zombie
}

// refreshView drops members that ended, and adds the children of members and
// whatever else is in a member's session.
func (s *sandbox) refreshView(table processTable) error {
	sessions := map[int]bool{}
	for pid := range s.members {
		if stat, ok := s.member(pid); ok {
			// Every process that is being reaped shows session -1, whoever started it.
			sessions[stat.session] = stat.session > 0
			continue
		}
		delete(s.members, pid)
		if err := os.Remove(filepath.Join(s.procDir, strconv.Itoa(pid))); err != nil {
			return err
		}
	}
	joins := func(stat procStat) bool {
		_, known := s.members[stat.pid]
		_, child := s.members[stat.parent]
		return !known && !stat.zombie && (child || sessions[stat.session])
	}
	for grew := true; grew; {
		grew = false
		for pid, stat := range table {
			if !joins(stat) {
				continue
			}
			if current, err := readStat(pid); err == nil && joins(current) {
				if err := s.link(current); err != nil {
					return err
				}
				grew = true
			}
		}
	}
	return nil
}

func (s *sandbox) link(stat procStat) error {
	pid := strconv.Itoa(stat.pid)
	if err := os.Symlink(filepath.Join("/proc", pid), filepath.Join(s.procDir, pid)); err != nil {
		return err
	}
	s.members[stat.pid] = stat.started
	return nil
}

// adopt makes a process that was just started part of the pod, or kills it.
func (s *sandbox) adopt(leader *process.Process) error {
	stat, err := readStat(leader.PID())
	if err == nil {
		err = s.link(stat)
	}
	if err != nil {
		leader.Kill()
		return fmt.Errorf("add a process to pod %s: %w", s.name, err)
	}
	s.leaders = append(slices.DeleteFunc(s.leaders, (*process.Process).Exited), leader)
	return nil
}

func everyProcess(int) bool { return true }

// killMembers kills the pod's processes in the chosen sessions and takes them
// out of its view.
func (s *sandbox) killMembers(inSession func(session int) bool) {
	if len(s.members) > 0 {
		_ = s.refreshView(readProcessTable(nil)) // kill what is known, whatever failed
	}
	for pid := range s.members {
		if stat, ok := s.member(pid); ok && inSession(stat.session) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
			_ = os.Remove(filepath.Join(s.procDir, strconv.Itoa(pid)))
			delete(s.members, pid)
		}
	}
	for _, leader := range s.leaders {
		if inSession(leader.PID()) {
			leader.Kill()
		}
	}
}

// suspended fails until every thread of the process has stopped.
func suspended(pid int) error {
	threads, err := procfs.AllThreads(pid)
	if err != nil {
		return err
	}
	for _, thread := range threads {
		if stat, err := thread.Stat(); err == nil && stat.State != "T" {
			return fmt.Errorf("thread %d is in state %s", stat.PID, stat.State)
		}
	}
	return nil
}
