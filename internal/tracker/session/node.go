package session

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/connection"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// containerTimeout is half of the operator's default timeout for the whole request. The search for work
// follows, and may go on until half as much again has passed.
const containerTimeout = 500 * time.Millisecond

var errStuck = fmt.Errorf("reading the container's processes has taken over %s", containerTimeout)

// Node scans the containers of a node. Only Ask is safe for concurrent use.
type Node struct {
	// Blind, if set, says why terminals cannot be seen. Every container is then listed with that error.
	Blind string

	fs         proc.FS
	timeout    time.Duration
	now        func() time.Time // for work without a terminal
	containers map[proc.Container]*container
	ration     *connection.Ration
	asked      askedPods

	// Once in a scan, the search for work may list the processes again, from a pod's goroutine.
	listing sync.Mutex
	owners  *owners
}

type container struct {
	group group
	busy  atomic.Bool // a goroutine owns group
	// processes are those of the last scan that succeeded. Work that a failed one left out would start as active again.
	processes []proc.Process
}

type outcome struct {
	findings
	work []trackerapi.Session
	err  error
}

// NewNode returns a Node that has seen nothing yet, so every terminal starts out active.
func NewNode(fs proc.FS) *Node {
	return &Node{
		fs: fs, timeout: containerTimeout, now: time.Now, owners: newOwners(fs), containers: map[proc.Container]*container{},
		ration: connection.NewRation(), asked: askedPods{pods: map[string]*askedPod{}},
	}
}

func (n *Node) members() (map[proc.Container][]int, error) {
	n.listing.Lock()
	defer n.listing.Unlock()
	return n.owners.members()
}

// Scan reads every container. One that fails or hangs is listed with an error, and the rest as usual.
func (n *Node) Scan() (Snapshot[trackerapi.NodeStatus], error) {
	began := time.Now()
	members, err := n.members()
	if err != nil {
		return Snapshot[trackerapi.NodeStatus]{}, err
	}
	snapshot := Snapshot[trackerapi.NodeStatus]{
		Status:    trackerapi.NodeStatus{Containers: make([]trackerapi.Container, 0, len(members))},
		Terminals: map[proc.Container][]Terminal{},
	}
	outcomes, pods := n.scanEach(members), n.asked.due(members, time.Now())
	n.addWork(pods, outcomes, max(n.timeout*3/2-time.Since(began), n.timeout/2))
	snapshot.Asked = len(pods) > 0
	snapshot.Status.LookedForWork = snapshot.Asked
	for of, result := range outcomes {
		listed := trackerapi.Container{ID: of.ID, PodUID: of.PodUID, Sessions: result.sessions, Work: result.work}
		for i := range listed.Sessions {
			listed.Sessions[i].ContainerID = of.ID
		}
		if result.err != nil {
			listed.Error = result.err.Error()
		} else if n.Blind != "" {
			listed.Error = "the tracker is blind: " + n.Blind
		}
		snapshot.Status.Containers = append(snapshot.Status.Containers, listed)
		snapshot.Terminals[of] = result.terminals
	}
	slices.SortFunc(snapshot.Status.Containers, func(a, b trackerapi.Container) int { return cmp.Compare(a.ID, b.ID) })
	return snapshot, nil
}

// scanEach reads the processes and terminals of each container.
func (n *Node) scanEach(members map[proc.Container][]int) map[proc.Container]outcome {
	for of, c := range n.containers {
		if members[of] == nil && !c.busy.Load() {
			c.group.reader.Close()
			delete(n.containers, of)
		}
	}
	jobs := make(map[proc.Container]job[outcome], len(members))
	for of, pids := range members {
		c := n.containers[of]
		if c == nil {
			c = &container{group: group{fs: n.fs, reader: n.fs.NewReader(), userName: numericUser, consoles: true}}
			n.containers[of] = c
		}
		jobs[of] = job[outcome]{&c.busy, func() outcome {
			found, err := c.group.scan(pids)
			return outcome{findings: found, err: err}
		}}
	}
	outcomes := runJobs(jobs, n.timeout)
	for of := range members {
		if result, finished := outcomes[of]; !finished {
			outcomes[of] = outcome{err: errStuck}
		} else if result.err == nil {
			n.containers[of].processes = result.processes
		}
	}
	return outcomes
}
