package session

import (
	"slices"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// origin is where a process came from whose parent is not in its pod.
type origin struct {
	// byRuntime is false for an orphan that a process of the pod has adopted.
	byRuntime bool
	// container tells the pod's containers apart, even where their IDs are not known.
	container string
}

// execs returns the commands that the runtime started in running containers without a terminal. The runtime
// is the parent of those and of each container's first process, which is the oldest, and gives each a session.
func (w *workScanner) execs(f *family, self proc.Process) []proc.Process {
	var roots []proc.Process
	for _, p := range f.all {
		// Until runc has become the command, it may not even be in the container's cgroup.
		if _, inside := f.index[p.Parent]; !inside && !p.Kernel && !trackerapi.StillRuntime(p.Name) {
			roots = append(roots, p)
		}
	}
	if self.PID != 0 && self.Parent == 0 {
		roots = append(roots, self)
	}
	slices.SortFunc(roots, byAge)

	var execs []proc.Process
	origins, started := make(map[proc.ID]origin, len(roots)), map[string]bool{}
	for _, p := range roots {
		from, known := w.origins[p.ID]
		if !known {
			var err error
			if from, err = w.originOf(p, f); err != nil {
				continue // It has exited, or the next scan tries again.
			}
		}
		origins[p.ID] = from
		if !from.byRuntime {
			continue
		}
		if started[from.container] && p.Terminal == 0 && p.Session == p.PID && p.ID != self.ID {
			execs = append(execs, p)
		}
		started[from.container] = true
	}
	w.origins = origins
	return execs
}

func (w *workScanner) originOf(p proc.Process, f *family) (origin, error) {
	if w.onNode {
		// Where a pod shares its PID namespace, the sandbox adopts orphans. It is in that namespace, and the runtime is not.
		parent, err := w.fs.Lineage(p.Parent)
		return origin{byRuntime: !parent.Nested, container: f.containerOf(p.PID)}, err
	}
	if p.Parent != 0 {
		return origin{}, nil
	}
	if id := f.containerOf(p.PID); id != "" {
		return origin{byRuntime: true, container: id}, nil
	}
	cgroup, err := w.fs.Cgroup(p.PID)
	return origin{byRuntime: true, container: string(cgroup)}, err
}
