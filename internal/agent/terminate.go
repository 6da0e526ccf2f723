package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
)

// Reasons of AgentDrained.
const (
	reasonWaitingForHolds = "WaitingForHolds"
	reasonDraining        = "Draining"
	reasonNoDrainCommand  = "NoDrainCommand"
	reasonDrained         = "Drained"
	reasonDrainFailed     = "DrainFailed"
	reasonDrainTimedOut   = "DrainTimedOut"
)

// warnTime bounds the waiting for full terminals, over all those of one warning.
const warnTime = 250 * time.Millisecond

// reminders are the times left at which terminals are warned again.
var reminders = []time.Duration{time.Hour, 5 * time.Minute, time.Minute}

// ending carries the news of termination from the reporter. Once begun it stays so, whatever a stale read says.
type ending struct {
	begun chan struct{}

	mu       sync.Mutex
	deadline time.Time
}

func newEnding() *ending { return &ending{begun: make(chan struct{})} }

func (e *ending) begin(deadline time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.deadline.IsZero() {
		close(e.begun)
	}
	e.deadline = deadline
}

func (e *ending) left() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Until(e.deadline)
}

// deadlineOf returns the deadline by our own clock. Until the operator has written one, it is worked out from the spec.
func deadlineOf(m *machine) time.Time {
	if deadline, err := time.Parse(time.RFC3339, m.Status.TerminationDeadline); err == nil && !deadline.IsZero() {
		return deadline.Add(-m.skew)
	}
	grace := agentapi.GracePeriod(m.Spec.TerminationGracePeriod)
	deleted, err := time.Parse(time.RFC3339, m.Metadata.DeletionTimestamp)
	if err != nil {
		return time.Now().Add(grace)
	}
	return apitime.Deadline(deleted, grace).Add(-m.skew)
}

// terminate waits for the Machine's deletion, then takes the machine through its drain.
func (a *Agent) terminate(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-a.ending.begun:
	}
	if a.board.status(agentapi.ConditionAgentDrained) == statusTrue {
		a.log.Info("The Machine is terminating, and was drained before this start")
		return
	}
	a.log.Info("The Machine is terminating", "timeLeft", a.ending.left().Round(time.Second))
	if a.awaitRelease(ctx) {
		a.drain(ctx)
	}
}

// awaitRelease returns true once nobody is working or the drain must start, and false if ctx ends first.
func (a *Agent) awaitRelease(ctx context.Context) bool {
	var warned map[string]int
	for {
		left := a.ending.left() - a.config.Drain.Timeout
		// A scan of its own, so that a login of the last second counts.
		if terminals, err := a.holds.look(); err == nil {
			warned = a.warn(terminals, left, warned)
		}
		if a.board.status(agentapi.ConditionHeld) == statusFalse || left <= 0 {
			return true
		}
		a.board.set(agentapi.ConditionAgentDrained, statusFalse, reasonWaitingForHolds, "waiting until the condition Held is False")
		if !sleep(ctx, min(scanInterval, left)) {
			return false
		}
	}
}

// warn writes to each terminal that is new or due a reminder. It takes and returns the last round that each has had.
func (a *Agent) warn(terminals []terminal, left time.Duration, before map[string]int) map[string]int {
	round := 1
	for _, reminder := range reminders {
		if left <= reminder {
			round++
		}
	}
	// Lines end in CR LF because an editor leaves the terminal in raw mode.
	text := fmt.Appendf(nil, "\r\nholdfast: this machine is being terminated. Save your work and log out.\r\n"+
		"holdfast: time left: %s, or less once nobody is working here.\r\n", max(left, 0).Round(time.Second))
	after, deadline := map[string]int{}, time.Now().Add(warnTime)
	for _, t := range terminals {
		if after[t.Name()] = round; before[t.Name()] == round {
			continue
		}
		if err := t.Write(text, deadline); err != nil {
			a.log.Info("Cannot warn a terminal", "terminal", t.Name(), "error", err)
		}
	}
	return after
}

// drain acknowledges however the command ends, unless the agent is stopping: the next start runs it again.
func (a *Agent) drain(ctx context.Context) {
	const drained = agentapi.ConditionAgentDrained
	drain := a.config.Drain
	if len(drain.Command) == 0 {
		a.board.set(drained, statusTrue, reasonNoDrainCommand, "no drain command is configured")
		return
	}
	a.board.set(drained, statusFalse, reasonDraining, "the drain command is running")
	limited, cancel := context.WithTimeout(ctx, drain.Timeout)
	defer cancel()
	switch err := runCommand(limited, drain.Command); {
	case err == nil:
		a.board.set(drained, statusTrue, reasonDrained, "the drain command succeeded")
	case ctx.Err() != nil:
		a.log.Info("Stopped the drain command")
	case errors.Is(limited.Err(), context.DeadlineExceeded):
		a.board.set(drained, statusTrue, reasonDrainTimedOut, fmt.Sprintf("the drain command was killed after %s", drain.Timeout))
	default:
		a.board.set(drained, statusTrue, reasonDrainFailed, "the drain command failed: "+err.Error())
	}
}
