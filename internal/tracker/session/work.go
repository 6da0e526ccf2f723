package session

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/connection"
	"github.com/holdfast-operator/holdfast/internal/tracker/extendcommand"
	"github.com/holdfast-operator/holdfast/internal/tracker/holdcommand"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// workScanner follows the work without a terminal in one pod or on one machine. It is not safe for concurrent use.
type workScanner struct {
	fs proc.FS
	// onNode is false if the tracker is among the processes that it scans.
	onNode bool

	origins     map[proc.ID]origin
	trees       map[treeKey]*tree
	load        cpuLoad // of the processes outside any exec
	connections *connection.Tracker
	extensions  extensions
}

// treeKey has the kind because one process is both, if `sshd -i` runs under `kubectl exec`.
type treeKey struct {
	kind trackerapi.Kind
	root proc.ID
}

// newWorkScanner takes the Ration of a node, or nil if the tracker is among the processes that it scans.
func newWorkScanner(fs proc.FS, node *connection.Ration) *workScanner {
	return &workScanner{fs: fs, onNode: node != nil, connections: connection.NewTracker(fs, node), extensions: extensions{}}
}

// workScan is the state of one scan.
type workScan struct {
	*workScanner
	family *family
	wants  wants
	now    time.Time
	// self is the tracker's own process, unless it is on a node.
	self     proc.Process
	userName func(uid uint64) string
	// relist returns the PIDs again.
	relist func() ([]int, error)

	ioBudget int
	meter    *connection.Meter
	// servers has the PIDs of the ssh servers. Every tree ends at them, so that no process is in two of a kind.
	servers map[int]bool
	found   []trackerapi.Session
}

// run may return some sessions together with an error.
func (s *workScan) run() ([]trackerapi.Session, error) {
	s.ioBudget, s.meter = maxIOFiles, s.connections.NewMeter()
	var execs, servers []proc.Process
	if s.wants.exec || s.wants.cpu {
		execs = s.execs(s.family, s.self)
	}
	if s.wants.ssh {
		servers = sshServers(s.meter, s.family, s.now)
	}

	s.servers = make(map[int]bool, len(servers))
	for _, server := range servers {
		s.servers[server.PID] = true
	}

	trees, unfollowed := map[treeKey]*tree{}, map[trackerapi.Kind]int{}
	follow := func(kind trackerapi.Kind, root proc.Process) *tree {
		if len(trees) == maxTrees {
			unfollowed[kind]++
			return nil
		}
		key := treeKey{kind, root.ID}
		trees[key] = cmp.Or(s.trees[key], &tree{})
		return trees[key]
	}
	for _, server := range servers {
		if t := follow(trackerapi.KindSSH, server); t != nil {
			s.addSSH(t, server)
		} else if unfollowed[trackerapi.KindSSH] <= trackerapi.MaxSessions {
			s.found = append(s.found, s.session(trackerapi.KindSSH, server, s.now))
		}
	}
	for _, root := range execs {
		if t := follow(trackerapi.KindExec, root); t != nil {
			s.addExec(t, root)
		} else if unfollowed[trackerapi.KindExec] <= trackerapi.MaxSessions {
			s.addUnfollowedExec(root)
		}
	}
	s.trees = trees
	s.addLoad(execs)
	s.found = append(s.found, s.extensions.observe(s.family, s.now, func(p proc.Process) trackerapi.Session {
		return s.session(trackerapi.KindExtension, p, s.now)
	})...)
	err := s.addConnections()
	return leastIdleOfEachKind(s.found), err
}

func (s *workScan) isServer(p proc.Process) bool { return s.servers[p.PID] }

func (s *workScan) addSSH(t *tree, server proc.Process) {
	command, ok := sshCommand(s.family, server)
	if !ok {
		// What the server relays includes its terminals' output, so only a tunnel's own sockets tell.
		*t = tree{tunnel: t.tunnel}
		if t.tunnel.observe(s.meter, server, s.now) {
			s.found = append(s.found, s.session(trackerapi.KindSSH, server, t.tunnel.active))
		}
		return
	}
	processes := s.family.descendants(server.PID, func(p proc.Process) bool { return hasTerminal(p) || s.isServer(p) })
	t.observe(s.fs, s.meter, processes, s.now, &s.ioBudget)
	if t.relay.active(s.fs, server, s.now) {
		t.active = s.now
	}
	session := s.session(trackerapi.KindSSH, server, t.active)
	session.Command = commandOf(command)
	s.found = append(s.found, session)
}

// addExec leaves the connections of an ssh server that was started this way to themselves, keepalives and all.
func (s *workScan) addExec(t *tree, root proc.Process) {
	if s.listsExec(root) {
		var processes []proc.Process
		if !s.isServer(root) {
			processes = append(s.family.descendants(root.PID, s.isServer), root)
		}
		t.observe(s.fs, s.meter, processes, s.now, &s.ioBudget)
		s.found = append(s.found, s.session(trackerapi.KindExec, root, t.active))
	}
	if !s.wants.cpu {
		t.load = cpuLoad{}
	} else if t.load.observe(append(s.family.descendants(root.PID, nil), root), s.now) {
		session := s.session(trackerapi.KindCPU, root, t.load.active)
		session.InExec = true
		s.found = append(s.found, session)
	}
}

// addUnfollowedExec lists an exec past maxTrees as all that it might be.
func (s *workScan) addUnfollowedExec(root proc.Process) {
	if s.listsExec(root) {
		s.found = append(s.found, s.session(trackerapi.KindExec, root, s.now))
	}
	if s.wants.cpu {
		session := s.session(trackerapi.KindCPU, root, s.now)
		session.InExec = true
		s.found = append(s.found, session)
	}
}

// listsExec is false for a held command, which is listed already, and for a request for more time, which is no work.
func (s *workScan) listsExec(root proc.Process) bool {
	return s.wants.exec && root.Name != holdcommand.ProcessName && !strings.HasPrefix(root.Name, extendcommand.Prefix)
}

// addLoad leaves out each exec, which may be the kubelet's, and what the tracker or the agent runs itself.
func (s *workScan) addLoad(execs []proc.Process) {
	if !s.wants.cpu {
		s.load = cpuLoad{}
		return
	}
	left := slices.Clone(execs)
	for _, root := range append(slices.Clone(execs), s.self) {
		if root.PID != 0 {
			left = append(left, s.family.descendants(root.PID, nil)...)
		}
	}
	processes := slices.DeleteFunc(s.family.without(left), func(p proc.Process) bool { return p.Kernel || trackerapi.StillRuntime(p.Name) })
	if s.load.observe(processes, s.now) {
		s.found = append(s.found, s.session(trackerapi.KindCPU, s.load.busiest, s.load.active))
	}
}

func (s *workScan) addConnections() error {
	request := connection.Request{Forwards: s.wants.forwards, Ports: s.wants.ports, Network: s.fs.OwnNetwork(), PIDs: pidsOf(s.family.all), Relist: s.relist}
	if s.onNode {
		// A later process may have a network namespace of its own.
		request.Network = s.fs.Network(slices.MinFunc(s.family.all, byAge).PID)
	}
	uses, err := s.connections.Scan(request, s.now)
	for _, use := range uses {
		session := trackerapi.Session{
			Kind: use.Kind, Port: use.Port, Command: commandOf(use.Server),
			StartedAt: use.Since.Truncate(time.Second).UTC(), IdleSeconds: seconds(s.now.Sub(use.Active)),
		}
		if use.Server.PID != 0 {
			session.ContainerID = s.family.containerOf(use.Server.PID)
		}
		s.found = append(s.found, session)
	}
	return err
}

func (s *workScan) session(kind trackerapi.Kind, p proc.Process, active time.Time) trackerapi.Session {
	user := "unknown"
	if uid, err := s.fs.UID(p.PID); err == nil {
		user = s.userName(uid)
	}
	return trackerapi.Session{
		Kind: kind, ContainerID: s.family.containerOf(p.PID), User: user, Command: commandOf(p),
		StartedAt: p.StartedAt(), IdleSeconds: seconds(s.now.Sub(active)),
	}
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

// leastIdleOfEachKind bounds each kind by itself, so that none crowds out another. Among equals the oldest
// stay, which are not the kubelet's probes.
func leastIdleOfEachKind(sessions []trackerapi.Session) []trackerapi.Session {
	byStart := func(a, b trackerapi.Session) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Command, b.Command))
	}
	slices.SortStableFunc(sessions, func(a, b trackerapi.Session) int {
		return cmp.Or(cmp.Compare(a.IdleSeconds, b.IdleSeconds), byStart(a, b))
	})
	listed := map[trackerapi.Kind]int{}
	sessions = slices.DeleteFunc(sessions, func(s trackerapi.Session) bool {
		listed[s.Kind]++
		return listed[s.Kind] > trackerapi.MaxSessions
	})
	slices.SortStableFunc(sessions, byStart)
	return sessions
}
