package connection

import (
	"errors"
	"slices"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// maxDescriptors bounds one search. The processes past it are treated like those that cannot be read.
const maxDescriptors = 8192

// holders says which of a pod's processes have certain sockets open.
type holders struct {
	// found has each wanted inode, with the zero value until it is found.
	found map[uint64]proc.Descriptor
	// unread has the users of the processes whose descriptors could not be read.
	unread map[uint64]bool
	// unsure has the connections whose missing end may belong to a process that was too new to be searched.
	unsure map[linkKey]bool
}

func (h holders) has(s proc.Socket) bool     { return h.found[s.Inode].PID != 0 }
func (h holders) mayHave(s proc.Socket) bool { return h.unread[s.UID] }

func (t *Tracker) findHolders(r Request, fresh map[linkKey]candidate) (holders, error) {
	if len(fresh) == 0 {
		return holders{}, nil
	}
	h := holders{found: map[uint64]proc.Descriptor{}, unread: map[uint64]bool{}}
	for _, c := range fresh {
		h.found[c.server.Inode], h.found[c.client.Inode] = proc.Descriptor{}, proc.Descriptor{}
	}
	budget := maxDescriptors
	h.search(t.fs, r.PIDs, &budget)

	// Either end may belong to a process that started after the pod's were listed, unless an earlier scan saw it.
	missing := func(key linkKey, c candidate) bool {
		seen := t.undecided[key] || t.links[key] != nil && !t.links[key].moved
		return !seen && !h.has(c.client) && (key.kind == trackerapi.KindPortForward || !h.has(c.server))
	}
	needed := false
	for key, c := range fresh {
		needed = needed || missing(key, c)
	}
	if !needed {
		return h, nil
	}
	pids, err := r.Relist()
	stale := errors.Is(err, ErrStale)
	if err != nil && !stale {
		return holders{}, err
	}
	known := slices.Sorted(slices.Values(r.PIDs))
	h.search(t.fs, slices.DeleteFunc(pids, func(pid int) bool { _, found := slices.BinarySearch(known, pid); return found }), &budget)
	if stale {
		h.unsure = map[linkKey]bool{}
		for key, c := range fresh {
			h.unsure[key] = missing(key, c)
		}
	}
	return h, nil
}

func (h holders) search(fs proc.FS, pids []int, budget *int) {
	for _, pid := range pids {
		err := fs.Descriptors(pid, budget, func(d proc.Descriptor) {
			if _, wanted := h.found[d.Inode]; wanted && !d.Pipe {
				h.found[d.Inode] = d
			}
		})
		// In a pod the first process is the sandbox's, which has no connections and may be another user's.
		if err == nil || proc.Exited(err) || pid == 1 && !errors.Is(err, proc.ErrTooMany) {
			continue
		}
		// The descriptors of a process that is exiting cannot be read either.
		if p, err := fs.Process(pid); err == nil && !p.Dead && !p.Exiting {
			if uid, err := fs.UID(pid); err == nil {
				h.unread[uid] = true
			}
		}
	}
}
