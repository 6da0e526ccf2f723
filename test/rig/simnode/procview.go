package simnode

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
	for _, box := range n.allSandboxes() {
		box.mu.Lock()
		if !box.removed && len(box.members) > 0 {
			if table == nil {
				table = readProcessTable()
			}
			if err := box.refreshView(table); err != nil {
				_, _ = fmt.Fprintf(&n.log, "%s: %v\n", box.name, err)
			}
		}
		box.mu.Unlock()
	}
}

type processTable []procfs.ProcStat

func readProcessTable() processTable {
	var table processTable
	procs, _ := procfs.AllProcs() // without /proc, adopt has failed already
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil {
			table = append(table, stat)
		}
	}
	return table
}

func readStat(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

// member returns the process's state if it is alive and belongs to the pod.
// The start time tells it from a stranger that was given the same PID.
func (s *sandbox) member(pid int) (procfs.ProcStat, bool) {
	started, known := s.members[pid]
	if !known {
		return procfs.ProcStat{}, false
	}
	stat, err := readStat(pid)
	return stat, err == nil && stat.Starttime == started && stat.State != "Z"
}

// refreshView drops members that ended, and adds the children of members and
// whatever else is in a member's session.
func (s *sandbox) refreshView(table processTable) error {
	sessions := map[int]bool{}
	for pid := range s.members {
		if stat, ok := s.member(pid); ok {
			// Every process that is being reaped shows session -1, whoever started it.
			sessions[stat.Session] = stat.Session > 0
			continue
		}
		delete(s.members, pid)
		if err := os.Remove(filepath.Join(s.procDir, strconv.Itoa(pid))); err != nil {
			return err
		}
	}
	for grew := true; grew; {
		grew = false
		for _, stat := range table {
			_, known := s.members[stat.PID]
			_, child := s.members[stat.PPID]
			if !known && stat.State != "Z" && (child || sessions[stat.Session]) {
				if err := s.link(stat); err != nil {
					return err
				}
				grew = true
			}
		}
	}
	return nil
}

func (s *sandbox) link(stat procfs.ProcStat) error {
	pid := strconv.Itoa(stat.PID)
	if err := os.Symlink(filepath.Join("/proc", pid), filepath.Join(s.procDir, pid)); err != nil {
		return err
	}
	s.members[stat.PID] = stat.Starttime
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
		_ = s.refreshView(readProcessTable()) // kill what is known, whatever failed
	}
	for pid := range s.members {
		if stat, ok := s.member(pid); ok && inSession(stat.Session) {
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
