package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const held, drained = agentapi.ConditionHeld, agentapi.ConditionAgentDrained

func shell(command string, idle float64) trackerapi.Session {
	return trackerapi.Session{Kind: trackerapi.KindTerminal, User: "ann", Terminal: "pts/0", Command: command, IdleSeconds: idle}
}

func (r *rig) login() {
	r.with(func() { r.logins = logins{sessions: []trackerapi.Session{shell("bash", 0)}, terminals: []terminal{r}} })
}

func TestWhoHoldsAMachine(t *testing.T) {
	type sessions = []trackerapi.Session
	for name, c := range map[string]struct {
		sessions  sessions
		terminals int
		want      string
	}{
		"nobody":                {},
		"a login":               {sessions{shell("bash", 59)}, 1, "ann on pts/0 (bash)"},
		"an idle login":         {sessions{shell("bash", 60)}, 1, ""},
		"a login prompt":        {sessions{shell("agetty", 0)}, 1, ""},
		"a held command":        {sessions{{Kind: trackerapi.KindCommand, User: "ann", Command: "make"}}, 0, "ann is running make"},
		"many":                  {slices.Repeat(sessions{shell("sh", 0)}, 9), 9, strings.Repeat("ann on pts/0 (sh), ", 4) + "and others"},
		"unlisted past gettys":  {sessions{shell("agetty", 0)}, 2, "more terminals are open than can be told apart"},
		"unlisted and so idler": {sessions{shell("bash", 60)}, 2, ""},
	} {
		assert.Equal(t, c.want, holders(logins{sessions: c.sessions, terminals: make([]terminal, c.terminals)}, time.Minute), name)
	}
}

func TestWorkWithoutATerminalHoldsAMachineUntilItIsIdle(t *testing.T) {
	found := logins{sessions: []trackerapi.Session{shell("bash", 0)}, terminals: make([]terminal, 2), ignoreTerminals: true, work: []trackerapi.Session{
		{Kind: trackerapi.KindSSH, User: "ann", Command: "rsync", IdleSeconds: 30},
		{Kind: trackerapi.KindCPU, User: "bob", Command: "python3", IdleSeconds: 30},
		{Kind: trackerapi.KindPort, Port: 5432, IdleSeconds: 30},
		{Kind: trackerapi.KindExtension, Command: "30m"},
	}}
	assert.Equal(t, "ann over ssh (rsync), bob is using the CPU (python3), a connection to port 5432", holders(found, time.Minute))
	assert.Empty(t, holders(found, time.Second))
}

func TestALoginIsReportedAtOnceAndOutlastsFailedScans(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(DefaultConfig())
		assert.Equal(t, statusFalse, r.condition(held).Status)
		r.login()
		r.advance(scanInterval + minGap)
		assert.Equal(t, statusTrue, r.condition(held).Status)
		r.with(func() { r.logins, r.scanErr = logins{}, os.ErrPermission })
		r.advance(time.Minute)
		assert.Equal(t, statusTrue, r.condition(held).Status)
	})
}

func TestAnIdleMachineAcknowledgesWithinAPollAndKeepsBeating(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(DefaultConfig())
		r.terminate(time.Hour)
		r.after(2*time.Second+minGap, func() { r.beats = nil })
		assert.Equal(t, reasonNoDrainCommand, r.condition(drained).Reason)
		r.after(time.Minute, func() { assert.GreaterOrEqual(t, len(r.beats), 5) })
	})
}

func TestAHoldLastsUntilOnlyTheDrainTimeoutIsLeft(t *testing.T) {
	for name, prepare := range map[string]func(*rig){
		"held":               func(*rig) {},
		"our clock is fast":  func(r *rig) { r.skew = -time.Hour },
		"our clock is slow":  func(r *rig) { r.skew = time.Hour },
		"no scan ever works": func(r *rig) { r.scanErr = os.ErrPermission },
	} {
		inBubble(t, func(t *testing.T, r *rig) {
			prepare(r)
			r.login()
			config := DefaultConfig()
			config.Drain.Timeout = 5 * time.Minute
			r.start(config)
			r.terminate(15 * time.Minute)
			r.advance(10*time.Minute - 2*time.Second)
			assert.Equal(t, reasonWaitingForHolds, r.condition(drained).Reason, name)
			r.advance(4 * time.Second)
			assert.Equal(t, statusTrue, r.condition(drained).Status, name)
		})
	}
}

func TestTerminalsAreWarnedAndReminded(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.login()
		r.start(DefaultConfig())
		r.with(func() {
			r.machine.Metadata.DeletionTimestamp, r.machine.Spec.TerminationGracePeriod = timestamp(time.Now()), "10m"
		})
		r.after(15*time.Minute, func() {
			require.Len(t, r.warnings, 3)
			assert.Regexp(t, `time left: (10m0|9m5\d)s`, r.warnings[0])
			assert.Regexp(t, `time left: (5m0|4m59)s`, r.warnings[1])
			assert.Regexp(t, `time left: (1m0|59)s`, r.warnings[2])
		})
	})
}

func drainWith(ctx context.Context, timeout time.Duration, argv ...string) condition {
	a := &Agent{config: Config{Drain: Drain{argv, timeout}}, conditions: newConditionSet(nil, quiet), log: quiet}
	a.drain(ctx)
	return a.conditions.stamp()[0]
}

func TestTheAcknowledgementSaysHowTheDrainEnded(t *testing.T) {
	for _, c := range []struct {
		timeout                 time.Duration
		script, reason, message string
	}{
		{time.Minute, "true", reasonDrained, "succeeded"},
		{time.Minute, `seq 100000; printf 'no \033[2Jroute\n' >&2; exit 7`, reasonDrainFailed, "exit status 7: no [2Jroute"},
		{50 * time.Millisecond, "sleep 100", reasonDrainTimedOut, "killed after 50ms"},
	} {
		got := drainWith(t.Context(), c.timeout, "sh", "-c", c.script)
		assert.Equal(t, statusTrue, got.Status)
		assert.Equal(t, c.reason, got.Reason)
		assert.Contains(t, got.Message, c.message)
	}
}

func TestStoppingKillsTheDrainsChildrenAndAcknowledgesNothing(t *testing.T) {
	pidFile := filepath.Join(t.TempDir(), "pid")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	result := make(chan condition, 1)
	go func() { result <- drainWith(ctx, time.Hour, "sh", "-c", `sleep 200 & echo $! > "$0"; wait`, pidFile) }()
	var pid []byte
	require.Eventually(t, func() bool { pid, _ = os.ReadFile(pidFile); return len(pid) > 0 }, time.Minute, 10*time.Millisecond)
	stop()
	assert.Equal(t, statusFalse, (<-result).Status)
	assert.Eventually(t, func() bool {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	}, time.Minute, 10*time.Millisecond)
}
