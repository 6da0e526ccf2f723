package session

import (
	"slices"
	"syscall"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/connection"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

// dropbearLoginTime is how long dropbear waits for a client to authenticate.
const dropbearLoginTime = 5 * time.Minute

// sshServers returns the processes that each serve one authenticated connection, oldest first.
func sshServers(meter *connection.Meter, f *family, now time.Time) []proc.Process {
	var servers []proc.Process
	for _, p := range f.all {
		switch parent := f.get(p.Parent); {
		case !connection.IsSSHServer(p.Name):
		case p.Name == "dropbear":
			if servesDropbear(meter, f, p, now) {
				servers = append(servers, p)
			}
		// A command looks like its server between fork and exec, and internal-sftp does for good.
		case servesOpenSSH(p) && !servesOpenSSH(parent):
			servers = append(servers, p)
		}
	}
	slices.SortFunc(servers, byAge)
	return servers
}

// servesOpenSSH goes by signal handlers, which any user may read, since the titles of these processes are among
// their arguments. The listener and the monitor of a login catch SIGHUP. Until a client has authenticated, its
// processes catch SIGALRM or nothing. Only the one that then runs its commands catches SIGCHLD without those.
func servesOpenSSH(p proc.Process) bool {
	return p.Catches(syscall.SIGCHLD) && !p.Catches(syscall.SIGHUP) && !p.Catches(syscall.SIGALRM)
}

// servesDropbear knows the process of a connection as a child of the listener. Until its client has
// authenticated it has no children, and shares a pipe with the listener.
func servesDropbear(meter *connection.Meter, f *family, p proc.Process, now time.Time) bool {
	listener := f.get(p.Parent)
	if listener.Name != p.Name || f.get(listener.Parent).Name == p.Name {
		return false
	}
	if len(f.children(p.PID)) > 0 || now.Sub(p.StartedAt()) > dropbearLoginTime {
		return true
	}
	own, listeners := meter.Pipes(p.PID), meter.Pipes(listener.PID)
	if meter.Spent() {
		return false
	}
	for _, a := range own {
		// With the same number in both, it is one end that the child has merely inherited.
		if slices.ContainsFunc(listeners, func(b proc.Descriptor) bool { return a.Inode == b.Inode }) &&
			!slices.ContainsFunc(listeners, func(b proc.Descriptor) bool { return a.Inode == b.Inode && a.FD == b.FD }) {
			return false
		}
	}
	return len(own) > 0 // It always has one for signals, so none means that they cannot be read.
}

// sshCommand returns the process to name a connection after: its oldest command without a terminal, or else the
// server. It returns false for a connection that has only terminals, which are sessions of their own.
func sshCommand(f *family, server proc.Process) (proc.Process, bool) {
	children := f.children(server.PID)
	if len(children) == 0 {
		return server, true
	}
	if commands := slices.DeleteFunc(slices.Clone(children), hasTerminal); len(commands) > 0 {
		return slices.MinFunc(commands, byAge), true
	}
	return proc.Process{}, false
}

func hasTerminal(p proc.Process) bool { return p.Terminal != 0 }

// relay tells the traffic that an ssh server passes on, as for a tunnel, from its keepalives.
type relay struct {
	at           time.Time
	bytes, calls uint64
}

func (r *relay) active(fs proc.FS, server proc.Process, now time.Time) bool {
	next := relay{at: now}
	if io, err := fs.IO(server.PID); err == nil {
		next.bytes, next.calls = io.Read+io.Written, io.Reads+io.Writes
	} else if next.calls, err = fs.Wakeups(server); err != nil { // Any user may count these, and each packet makes one.
		return false
	}
	last := *r
	*r = next
	return next.bytes >= last.bytes && next.calls > last.calls && connection.BeyondKeepalives(next.bytes-last.bytes, next.calls-last.calls, now.Sub(last.at))
}

// tunnel follows the connections that an ssh server forwards beside its terminals.
type tunnel struct {
	// active is zero until the server has had a TCP connection besides its client's.
	active time.Time
	// inodes is the sum over all the server's sockets. changed is when that or active last moved.
	inodes  uint64
	changed time.Time
	// traffic has the bytes of each TCP connection at the time measured.
	traffic  map[uint64]uint64
	measured time.Time
}

// observe reports whether there has been a tunnel. It stays a session between connections, since a browser's come and go.
func (t *tunnel) observe(meter *connection.Meter, server proc.Process, now time.Time) bool {
	sockets := meter.Sockets(server.PID)
	if meter.Spent() {
		return !t.active.IsZero()
	}
	var inodes uint64
	for inode := range sockets {
		inodes += inode
	}
	if inodes != t.inodes {
		t.inodes, t.changed = inodes, now
	}
	if now.Sub(t.measured) >= min(now.Sub(t.changed)/4, maxTrafficInterval) {
		t.measure(meter.Traffic(sockets), now)
	}
	return !t.active.IsZero()
}

// measure need not know which connection is the client's. Terminals and keepalives move that one alone, and
// whatever passes a tunnel moves that one and another.
func (t *tunnel) measure(traffic map[uint64]uint64, now time.Time) {
	moved, opened := 0, false
	for inode, bytes := range traffic {
		if last, known := t.traffic[inode]; !known {
			opened = true
		} else if bytes != last {
			moved++
		}
	}
	if moved > 1 || opened && len(traffic) > 1 {
		t.active, t.changed = now, now
	}
	t.traffic, t.measured = traffic, now
}
