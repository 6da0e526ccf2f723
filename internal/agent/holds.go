package agent

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/session"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	scanInterval = time.Second
	maxNamed     = 4
)

// gettys own a terminal until someone gives a name at their prompt, when they become login.
var gettys = []string{"getty", "agetty", "mingetty", "mgetty", "fgetty"}

// terminal is a session.Terminal.
type terminal interface {
	Name() string
	Write(text []byte, deadline time.Time) error
}

// logins is the result of one scan.
type logins struct {
	sessions  []trackerapi.Session
	terminals []terminal
	// work has the sessions without a terminal.
	work []trackerapi.Session
	// workErr is why some of work may be missing.
	workErr error
	// ignoreTerminals is set if terminals are warned but hold nothing.
	ignoreTerminals bool
}

func scanner(processes *session.Pod, counts work.List) func() (logins, error) {
	return func() (logins, error) {
		processes.Ask(counts)
		snapshot, err := processes.Scan()
		found := logins{sessions: snapshot.Status.Sessions, work: snapshot.Status.Work, workErr: snapshot.WorkErr, ignoreTerminals: !counts.Has(work.Terminal)}
		for _, terminals := range snapshot.Terminals {
			for _, t := range terminals {
				found.terminals = append(found.terminals, t)
			}
		}
		return found, err
	}
}

// holds keeps the condition Held up to date. It is safe for concurrent use.
type holds struct {
	scan        func() (logins, error)
	idleTimeout time.Duration
	conditions  *conditionSet
	log         *slog.Logger

	mu sync.Mutex
}

func (h *holds) watch(ctx context.Context) {
	failures := failureLog{log: h.log, failing: "Cannot look for logins; Held stays as it was", restored: "Looking for logins again"}
	for wait := time.Duration(0); sleep(ctx, wait); wait = scanInterval {
		_, err := h.refresh()
		failures.record(err)
	}
}

// refresh scans for logins and updates Held. A failed scan leaves Held as it was, and so does one that
// found nobody but could not read all the work. That one returns its terminals beside the error.
func (h *holds) refresh() ([]terminal, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	found, err := h.scan()
	if err != nil {
		return nil, err
	}
	switch who := holders(found, h.idleTimeout); {
	case who != "":
		h.conditions.set(agentapi.ConditionHeld, statusTrue, reasonInUse, who)
	case found.workErr != nil:
		return found.terminals, found.workErr
	default:
		h.conditions.set(agentapi.ConditionHeld, statusFalse, reasonIdle, "nobody is working on the machine")
	}
	return found.terminals, nil
}

// holders describes who is working, or is empty.
func holders(found logins, idleTimeout time.Duration) string {
	var who []string
	anyIdle := false
	for _, s := range found.sessions {
		switch {
		case s.Kind == trackerapi.KindCommand:
			who = append(who, fmt.Sprintf("%s is running %s", s.User, s.Command))
		case found.ignoreTerminals || s.IdleSeconds >= idleTimeout.Seconds():
			anyIdle = true
		case !slices.Contains(gettys, s.Command):
			who = append(who, fmt.Sprintf("%s on %s (%s)", s.User, s.Terminal, s.Command))
		}
	}
	for _, s := range found.work {
		switch {
		case s.IdleSeconds >= idleTimeout.Seconds():
		case s.Kind == trackerapi.KindSSH:
			who = append(who, fmt.Sprintf("%s over ssh (%s)", s.User, s.Command))
		case s.Kind == trackerapi.KindCPU:
			who = append(who, fmt.Sprintf("%s is using the CPU (%s)", s.User, s.Command))
		case s.Kind == trackerapi.KindPort:
			who = append(who, fmt.Sprintf("a connection to port %d", s.Port))
		}
	}
	// A scan lists only the least idle sessions, so gettys can crowd out a login.
	if len(who) == 0 && !anyIdle && !found.ignoreTerminals && len(found.terminals) > len(found.sessions) {
		return "more terminals are open than can be told apart"
	}
	if len(who) > maxNamed {
		who = append(who[:maxNamed], "and others")
	}
	return strings.Join(who, ", ")
}
