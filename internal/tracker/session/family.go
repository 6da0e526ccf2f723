package session

import (
	"slices"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

// family is the processes of one pod or machine in one scan.
type family struct {
	all   []proc.Process
	index map[int]int // into all, by PID
	// containerOf returns the runtime's ID of a process's container, or nothing.
	containerOf func(pid int) string
	byParent    map[int][]proc.Process // made on first use
}

func newFamily(processes []proc.Process, containerOf func(pid int) string) *family {
	f := &family{all: processes, index: make(map[int]int, len(processes)), containerOf: containerOf}
	for i, p := range processes {
		f.index[p.PID] = i
	}
	return f
}

// get returns the zero value for a process that is not in the family.
func (f *family) get(pid int) proc.Process {
	if i, ok := f.index[pid]; ok {
		return f.all[i]
	}
	return proc.Process{}
}

func (f *family) children(pid int) []proc.Process {
	if f.byParent == nil {
		f.byParent = map[int][]proc.Process{}
		for _, p := range f.all {
			f.byParent[p.Parent] = append(f.byParent[p.Parent], p)
		}
	}
	return f.byParent[pid]
}

// descendants returns the processes below pid, without those for which prune is true and all below them.
func (f *family) descendants(pid int, prune func(proc.Process) bool) []proc.Process {
	var found []proc.Process
	for parent, next := pid, 0; ; parent, next = found[next].PID, next+1 {
		for _, child := range f.children(parent) {
			// A scan is no instant, so with a PID that is used again it could show a cycle.
			if child.PID != pid && (prune == nil || !prune(child)) {
				found = append(found, child)
			}
		}
		if next == len(found) {
			return found
		}
	}
}

// without returns the processes that are not in left.
func (f *family) without(left []proc.Process) []proc.Process {
	drop := make(map[int]bool, len(left))
	for _, p := range left {
		drop[p.PID] = true
	}
	return slices.DeleteFunc(slices.Clone(f.all), func(p proc.Process) bool { return drop[p.PID] })
}

func pidsOf(processes []proc.Process) []int {
	pids := make([]int, len(processes))
	for i, p := range processes {
		pids[i] = p.PID
	}
	return pids
}
