package session

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	// containerTimeout is half of the operator's default timeout for the whole request.
	containerTimeout = 500 * time.Millisecond
	// settleTime is how long a process outside any container is checked on every scan, and how often
	// after that. A runtime starts a process on the host and then moves it.
	settleTime = 30 * time.Second
)

var errStuck = fmt.Errorf("reading the container's processes has taken over %s", containerTimeout)

// Node scans the containers of a node. It is not safe for concurrent use.
type Node struct {
	fs          proc.FS
	timeout     time.Duration
	scans       uint64
	memberships map[proc.Entry]*membership
	containers  map[proc.Container]*container
}

// membership remembers a process's container, which it cannot leave.
type membership struct {
	container      proc.Container
	found, checked time.Time
	scan           uint64 // the last that listed the process
}

type container struct {
	group group
	busy  atomic.Bool // a goroutine owns group
}

type outcome struct {
	findings
	of  proc.Container
	err error
}

// NewNode returns a Node that has seen nothing yet, so every terminal starts out active.
func NewNode(fs proc.FS) *Node {
	return &Node{fs: fs, timeout: containerTimeout, memberships: map[proc.Entry]*membership{}, containers: map[proc.Container]*container{}}
}

// Scan reads every container. One that fails or hangs is listed with an error, and the rest as usual.
func (n *Node) Scan() (Snapshot[trackerapi.NodeStatus], error) {
	members, err := n.members()
	if err != nil {
		return Snapshot[trackerapi.NodeStatus]{}, err
	}
	snapshot := Snapshot[trackerapi.NodeStatus]{
		Status:    trackerapi.NodeStatus{Containers: make([]trackerapi.Container, 0, len(members))},
		Terminals: map[proc.Container][]Terminal{},
	}
	for of, result := range n.scanEach(members) {
		listed := trackerapi.Container{ID: of.ID, PodUID: of.PodUID, Sessions: result.sessions}
		for i := range listed.Sessions {
			listed.Sessions[i].ContainerID = of.ID
		}
		if result.err != nil {
			listed.Error = result.err.Error()
		}
		snapshot.Status.Containers = append(snapshot.Status.Containers, listed)
		snapshot.Terminals[of] = result.terminals
	}
	slices.SortFunc(snapshot.Status.Containers, func(a, b trackerapi.Container) int { return cmp.Compare(a.ID, b.ID) })
	return snapshot, nil
}

// scanEach gives each container a goroutine, since even a stat file blocks while its process is stuck
// in exec. A container that hangs delays one scan and keeps one goroutine.
func (n *Node) scanEach(members map[proc.Container][]int) map[proc.Container]outcome {
	for of, c := range n.containers {
		if members[of] == nil && !c.busy.Load() {
			c.group.reader.Close()
			delete(n.containers, of)
		}
	}
	outcomes := make(map[proc.Container]outcome, len(members))
	done, started := make(chan outcome, len(members)), 0
	for of, pids := range members {
		c := n.containers[of]
		if c == nil {
			c = &container{group: group{fs: n.fs, reader: n.fs.NewReader(), userName: numericUser}}
			n.containers[of] = c
		}
		outcomes[of] = outcome{err: errStuck}
		if c.busy.CompareAndSwap(false, true) {
			started++
			go func() {
				found, err := c.group.scan(pids)
				c.busy.Store(false)
				done <- outcome{found, of, err}
			}()
		}
	}
	timeout := time.After(n.timeout)
	for range started {
		select {
		case result := <-done:
			outcomes[result.of] = result
		case <-timeout:
			for len(done) > 0 {
				result := <-done
				outcomes[result.of] = result
			}
			return outcomes
		}
	}
	return outcomes
}

// members lists the PIDs of each container. It reads only cgroup files, which no container can block.
func (n *Node) members() (map[proc.Container][]int, error) {
	entries, err := n.fs.List()
	if err != nil {
		return nil, err
	}
	node, err := n.fs.Cgroup(1)
	if err != nil && !proc.Exited(err) {
		return nil, fmt.Errorf("reading the node's own cgroup: %w", err)
	}
	n.scans++
	now, members := time.Now(), make(map[proc.Container][]int, len(n.containers))
	for _, entry := range entries {
		p := n.memberships[entry]
		if p == nil {
			p = &membership{found: now}
			n.memberships[entry] = p
		}
		p.scan = n.scans
		if p.container.ID == "" && (p.checked.Sub(p.found) < settleTime || now.Sub(p.checked) >= settleTime) {
			cgroup, err := n.fs.Cgroup(entry.PID)
			// A process that nests cgroups past the longest path hides only itself.
			if err != nil && !proc.Exited(err) && !errors.Is(err, syscall.ENAMETOOLONG) {
				return nil, fmt.Errorf("reading process %d: %w", entry.PID, err)
			}
			p.container, p.checked = cgroup.Container(node), now
		}
		if p.container.ID != "" {
			members[p.container] = append(members[p.container], entry.PID)
		}
	}
	maps.DeleteFunc(n.memberships, func(_ proc.Entry, p *membership) bool { return p.scan != n.scans })
	return members, nil
}
