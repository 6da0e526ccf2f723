package connection

import (
	"net/netip"
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	// maxSockets bounds what is kept of a table, for each kind of connection.
	maxSockets = 1024
	// runtimeKeepalive is the period of TCP keepalives that Go gives the sockets of containerd and CRI-O.
	runtimeKeepalive = 15 * time.Second
)

// candidate is a connection that may count. client is set for a forward.
type candidate struct{ server, client proc.Socket }

// sockets visits the table. Traffic is known only from inside, and only where the kernel has sock_diag.
func (t *Tracker) sockets(network proc.Network, visit func(proc.Socket)) error {
	if t.inside && proc.OwnSockets(visit) == nil {
		return nil
	}
	return network.Sockets(visit)
}

// candidates reads the connections to the chosen ports, and those that the runtime's user made to localhost.
func (t *Tracker) candidates(r Request) (map[linkKey]candidate, error) {
	type ends struct{ local, remote netip.AddrPort }
	found, loopback, listening := map[linkKey]candidate{}, map[ends]proc.Socket{}, map[uint16]bool{}
	err := t.sockets(r.Network, func(s proc.Socket) {
		if s.Listening {
			listening[s.Local.Port()] = true
			return
		}
		port := int(s.Local.Port())
		if _, chosen := slices.BinarySearch(r.Ports, port); chosen && len(found) < t.maxSockets {
			found[linkKey{useKey{trackerapi.KindPort, port}, s.Inode}] = candidate{server: s}
		}
		if r.Forwards && isLocalhost(s.Local) && isLocalhost(s.Remote) && len(loopback) < t.maxSockets {
			loopback[ends{s.Local, s.Remote}] = s
		}
	})
	for _, client := range loopback {
		// The table does not say which end dialled, and a server may have stopped listening. But a client never listens.
		server, paired := loopback[ends{client.Remote, client.Local}]
		if paired && !listening[client.Local.Port()] && client.Inode != 0 && slices.Contains(t.runtimeUIDs, client.UID) {
			found[linkKey{useKey{trackerapi.KindPortForward, int(server.Local.Port())}, server.Inode}] = candidate{server, client}
		}
	}
	return found, err
}

func isLocalhost(a netip.AddrPort) bool {
	return a.Addr() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || a.Addr() == netip.IPv6Loopback()
}

// refresh reads the table, keeps the connections that still exist, and judges the new ones.
func (t *Tracker) refresh(r Request, now time.Time) error {
	found, err := t.candidates(r)
	if err != nil {
		return err
	}
	links, dismissed, fresh := map[linkKey]*link{}, map[linkKey]bool{}, map[linkKey]candidate{}
	for key, c := range found {
		switch l := t.links[key]; {
		case key.inode == 0:
			t.gate.reopen() // The server has yet to accept it.
		case t.dismissed[key]:
			dismissed[key] = true
		case l == nil || l.moved || l.provisional:
			fresh[key] = c
		default:
			l.observe(c.server.Traffic, now)
			links[key] = l
		}
	}
	holders, err := t.findHolders(r, fresh)
	if err != nil {
		return err
	}
	waiting := map[linkKey]bool{}
	for key, c := range fresh {
		switch verdict, unsure := holders.judge(key.kind, c), holders.unsure[key]; {
		case verdict == noWork && !unsure:
			dismissed[key] = true
		case verdict == noWork || verdict == undecided:
			waiting[key] = true
			t.gate.reopen()
		default:
			// An unsure one counts meanwhile, or a pod in use would read as idle after the tracker restarts.
			l := t.follow(key, holders.found[key.inode], verdict == perhapsWork, now)
			l.observe(c.server.Traffic, now)
			if links[key], l.provisional = l, unsure; unsure {
				t.gate.reopen()
			}
		}
	}
	if err := t.confirm(r, links); err != nil {
		return err
	}
	t.links, t.dismissed, t.undecided = links, dismissed, waiting
	return nil
}

// follow starts to follow a connection, or goes on with one that has passed to another process.
func (t *Tracker) follow(key linkKey, holder proc.Descriptor, doubtful bool, now time.Time) *link {
	l := t.links[key]
	if l == nil {
		l = &link{opened: now, doubtful: doubtful}
	}
	if l.holder, l.moved = holder, false; holder.PID != 0 {
		if server, err := t.fs.Process(holder.PID); err == nil {
			l.server = server
		}
	}
	if !t.inside {
		l.measure(now)
	}
	return l
}

// confirm drops the new forwards that have closed since the table was read. A process of the pod may have
// had their client's end, and closed it before we looked at its descriptors.
func (t *Tracker) confirm(r Request, links map[linkKey]*link) error {
	var open map[linkKey]candidate
	for key := range links {
		if key.kind != trackerapi.KindPortForward || t.links[key] != nil {
			continue
		}
		if open == nil {
			var err error
			if open, err = t.candidates(r); err != nil {
				return err
			}
		}
		if _, ok := open[key]; !ok {
			delete(links, key)
		}
	}
	return nil
}

type verdict int

const (
	noWork verdict = iota
	undecided
	perhapsWork
	isWork
)

// judge counts a connection only if its server is the pod's, which matters on the node's network. It is a
// forward if its client is not the pod's.
func (h holders) judge(kind trackerapi.Kind, c candidate) verdict {
	switch {
	case !h.has(c.server) && !h.mayHave(c.server):
		return noWork
	case kind == trackerapi.KindPort:
		return isWork
	case h.has(c.client):
		return noWork
	case !h.mayHave(c.client):
		return isWork
	// The client's end may belong to a process that we cannot read. Few programs have the runtime's keepalives.
	case c.client.Keepalive == 0:
		return undecided
	case c.client.Keepalive > runtimeKeepalive:
		return noWork
	}
	return perhapsWork
}
