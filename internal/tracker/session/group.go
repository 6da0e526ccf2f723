// Package session finds the terminals, held commands and other work of a pod (Pod) or of each container on a
// node (Node), and works out how long each has been idle.
package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/holdcommand"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/selftest"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// Limits on one scan of one group. What lies past them counts as in use.
const (
	maxInspected   = 128
	maxWakeupFiles = 1024
)

// group follows the processes of one pod or container. It is not safe for concurrent use.
type group struct {
	fs        proc.FS
	reader    *proc.Reader
	userName  func(uid uint64) string
	histories map[proc.ID]*history // by the terminal's leader
	// consoles is whether to list the terminals that are not logins, too.
	consoles bool
}

// findings are a group's terminals, and the least idle of its logins and held commands.
type findings struct {
	processes []proc.Process
	terminals []Terminal
	sessions  []trackerapi.Session
}

// candidate is a session whose user is not looked up yet.
type candidate struct {
	trackerapi.Session
	pid int
}

// scan fails rather than leave out a process that it could not read: a short list would be taken for a logout.
func (g *group) scan(pids []int) (findings, error) {
	began := time.Now()
	processes, err := g.reader.Living(pids)
	if err != nil {
		return findings{}, err
	}

	found := findings{processes: processes}
	candidates := heldCommands(processes)
	histories, budget := map[proc.ID]*history{}, maxWakeupFiles
	for i, t := range g.terminals(processes) {
		leader := t.processes[0]
		idle, use := time.Duration(0), loggedIn
		if i < maxInspected {
			h := cmp.Or(g.histories[leader.ID], &history{})
			histories[leader.ID] = h
			idle, use = h.inspect(t, began, &budget)
		}
		t.untouched = use == untouchedConsole
		if use == loggedIn || t.untouched && g.consoles {
			found.terminals = append(found.terminals, t)
		}
		if use == loggedIn {
			candidates = append(candidates, candidate{pid: leader.PID, Session: trackerapi.Session{
				Kind: trackerapi.KindTerminal, Terminal: t.Name(), Command: commandOf(leader),
				StartedAt: t.StartedAt(), IdleSeconds: seconds(idle),
			}})
		}
	}
	g.histories = histories

	found.sessions, err = g.leastIdle(candidates)
	return found, err
}

// terminals groups processes by session, oldest first. The device number alone will not do,
// since each container of a pod has its own pts/0.
func (g *group) terminals(processes []proc.Process) []Terminal {
	type key struct {
		session int
		device  proc.Device
	}
	members := map[key][]proc.Process{}
	for _, p := range processes {
		if p.Terminal != 0 && p.Name != selftest.ProcessName {
			k := key{p.Session, p.Terminal}
			members[k] = append(members[k], p)
		}
	}
	terminals := make([]Terminal, 0, len(members))
	for _, list := range members {
		slices.SortFunc(list, byAge)
		terminals = append(terminals, Terminal{fs: g.fs, processes: list})
	}
	slices.SortFunc(terminals, func(a, b Terminal) int { return byAge(a.processes[0], b.processes[0]) })
	return terminals
}

func byAge(a, b proc.Process) int {
	return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.PID, b.PID))
}

// heldCommands names each `holdfast-tracker hold` after its oldest child.
func heldCommands(processes []proc.Process) []candidate {
	commands := map[int]proc.Process{} // by the holder's PID
	for _, p := range processes {
		if p.Name == holdcommand.ProcessName {
			commands[p.PID] = p
		}
	}
	if len(commands) == 0 {
		return nil
	}
	for _, p := range processes {
		if known, held := commands[p.Parent]; held && (known.PID == p.Parent || byAge(p, known) < 0) {
			commands[p.Parent] = p
		}
	}
	var held []candidate
	for _, p := range processes {
		// A holder's child bears its name between fork and exec.
		if _, child := commands[p.Parent]; p.Name == holdcommand.ProcessName && !child {
			held = append(held, candidate{pid: p.PID, Session: trackerapi.Session{
				Kind: trackerapi.KindCommand, Command: commandOf(commands[p.PID]), StartedAt: p.StartedAt(),
			}})
		}
	}
	return held
}

// leastIdle returns at most MaxSessions, oldest first so that the order does not change with idleness.
func (g *group) leastIdle(candidates []candidate) ([]trackerapi.Session, error) {
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.IdleSeconds, b.IdleSeconds) })
	candidates = candidates[:min(len(candidates), trackerapi.MaxSessions)]
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.pid, b.pid), cmp.Compare(a.Kind, b.Kind))
	})
	sessions := make([]trackerapi.Session, 0, len(candidates))
	for _, c := range candidates {
		var err error
		if c.User, err = g.userOf(c.pid); err != nil {
			return nil, err
		}
		sessions = append(sessions, c.Session)
	}
	return sessions, nil
}

// userOf returns "unknown" for a process that ended during the scan.
func (g *group) userOf(pid int) (string, error) {
	uid, err := g.fs.UID(pid)
	if proc.Exited(err) {
		return "unknown", nil
	} else if err != nil {
		return "", fmt.Errorf("reading process %d: %w", pid, err)
	}
	return g.userName(uid), nil
}

func commandOf(p proc.Process) string { return strings.ToValidUTF8(p.Name, "\uFFFD") }
