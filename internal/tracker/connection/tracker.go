// Package connection follows the TCP connections that count as work in one pod or on one machine: those
// that the container runtime forwards, and those to chosen ports.
package connection

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	// linger is how long a port stays in use after its last connection, since a browser's come and go.
	linger = 5 * time.Second
	// minAge is how old a connection to a chosen port must be. The kubelet's probes are over sooner.
	minAge = 2 * time.Second
	// maxMeasured bounds the descriptors that one scan copies. Connections past it take turns.
	maxMeasured = 128
)

// Request says what to look for, and among which processes.
type Request struct {
	Forwards bool
	Ports    []int // in order
	Network  proc.Network
	PIDs     []int
	// Relist returns the PIDs again, with any that have started since. It may return them beside ErrStale.
	Relist func() ([]int, error)
}

// ErrStale says that a list of PIDs was begun before the call that returned it, so it may lack the newest.
var ErrStale = errors.New("the processes were listed earlier")

// Use stands for all the connections of one kind to one port.
type Use struct {
	Kind trackerapi.Kind
	Port int
	// Server is the process that had the first connection, or zero if that could not be read.
	Server        proc.Process
	Since, Active time.Time

	seen time.Time
}

type useKey struct {
	kind trackerapi.Kind
	port int
}

// linkKey names a connection by the inode of its server's end. One connection may be of both kinds.
type linkKey struct {
	useKey
	inode uint64
}

// link is a connection that counts.
type link struct {
	holder proc.Descriptor // zero if it could not be read
	server proc.Process
	// doubtful is set for a forward that may be the pod's own connection.
	doubtful bool
	// provisional is set if it was judged by a stale list of processes. The next scan judges it again.
	provisional bool
	opened      time.Time
	counted     bool
	traffic     proc.Traffic
	measured    time.Time
	// moved is set once the holder no longer has the socket. used is set by traffic, until the scan ends.
	moved, used bool
}

// Tracker is not safe for concurrent use.
type Tracker struct {
	fs proc.FS
	// inside is whether the caller is in the network namespace that it asks about.
	inside bool
	ration *Ration
	// runtimeUIDs are the users that a socket of the container runtime may show.
	runtimeUIDs []uint64
	maxSockets  int

	gate  gate
	links map[linkKey]*link
	// dismissed has the connections that were found not to count, so that they are judged once.
	dismissed map[linkKey]bool
	// undecided has the connections that the last look at the table could not judge.
	undecided map[linkKey]bool
	uses      map[useKey]*Use
}

// NewTracker returns a Tracker for a pod on a node, or for the caller's own network namespace if node is nil.
func NewTracker(fs proc.FS, node *Ration) *Tracker {
	// From within a user namespace, the node's root shows as the overflow user.
	return &Tracker{fs: fs, inside: node == nil, ration: node, runtimeUIDs: []uint64{0, 65534}, maxSockets: maxSockets, uses: map[useKey]*Use{}}
}

// Scan returns the ports in use, in order.
func (t *Tracker) Scan(r Request, now time.Time) ([]Use, error) {
	if !r.Forwards && len(r.Ports) == 0 {
		t.gate, t.links, t.dismissed, t.undecided = gate{}, nil, nil, nil
		clear(t.uses)
		return nil, nil
	}
	// Inside, the counters of traffic come with the table of sockets.
	force := t.inside && len(t.links) > 0 || !t.inside && t.measure(now)
	if t.gate.open(r, len(t.links) > 0, t.ration, now) || force {
		if err := t.refresh(r, now); err != nil {
			t.gate = gate{}
			if !proc.Exited(err) {
				return nil, fmt.Errorf("reading the connections: %w", err)
			}
		}
	}
	return t.update(now), nil
}

// PortsInUse returns the chosen ports that have a connection, however young, or have just had one.
func (t *Tracker) PortsInUse() map[int]bool {
	ports := map[int]bool{}
	for key := range t.links {
		if key.kind == trackerapi.KindPort {
			ports[key.port] = true
		}
	}
	for key := range t.uses {
		if key.kind == trackerapi.KindPort {
			ports[key.port] = true
		}
	}
	return ports
}

// measure reads the traffic of connections in another namespace, and reports whether any has closed or moved.
func (t *Tracker) measure(now time.Time) (changed bool) {
	measured := 0
	for _, l := range t.links {
		if measured++; measured > maxMeasured {
			break
		}
		l.measure(now)
		changed = changed || l.moved
	}
	return changed
}

func (l *link) measure(now time.Time) {
	if l.holder.PID != 0 {
		traffic, err := l.holder.Traffic()
		l.moved = errors.Is(err, proc.ErrNotConnected)
		l.observe(traffic, now)
	}
}

func (l *link) observe(traffic proc.Traffic, now time.Time) {
	if !traffic.Known {
		return
	}
	if l.traffic.Known && traffic.Bytes != l.traffic.Bytes {
		l.used = l.used || !IsSSHServer(l.server.Name) ||
			BeyondKeepalives(traffic.Bytes-l.traffic.Bytes, traffic.Packets-l.traffic.Packets, now.Sub(l.measured))
	}
	l.traffic, l.measured = traffic, now
}

// update gathers the connections by port. A new connection is activity, and so is traffic.
func (t *Tracker) update(now time.Time) []Use {
	for key, l := range t.links {
		if !l.counted && key.kind == trackerapi.KindPort && max(now.Sub(l.opened), l.traffic.MinAge) < minAge {
			continue
		}
		use := t.uses[key.useKey]
		if use == nil {
			use = &Use{Kind: key.kind, Port: key.port, Server: l.server, Since: now, Active: now}
			t.uses[key.useKey] = use
		}
		// The pod's own traffic might never end, so in doubt a port is active only when its use begins.
		if (l.used || !l.counted) && !l.doubtful {
			use.Active = now
		}
		use.seen, l.counted, l.used = now, true, false
	}
	maps.DeleteFunc(t.uses, func(_ useKey, use *Use) bool { return now.Sub(use.seen) >= linger })
	var uses []Use
	for _, use := range t.uses {
		uses = append(uses, *use)
	}
	slices.SortFunc(uses, func(a, b Use) int { return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Kind, b.Kind)) })
	return uses
}
