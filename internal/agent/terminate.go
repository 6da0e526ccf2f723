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

// warnTime bounds the waiting for full terminals, over all those of one warning.
const warnTime = 250 * time.Millisecond

// reminders are the times left at which terminals are warned again.
var reminders = []time.Duration{time.Hour, 5 * time.Minute, time.Minute}

// termination is how the reporter says that the Machine is being deleted. A stale read cannot undo that.
type termination struct {
	begun chan struct{}

	mu       sync.Mutex
	deadline time.Time
}

func (t *termination) begin(deadline time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.deadline.IsZero() {
		close(t.begun)
	}
	t.deadline = deadline
}

func (t *termination) left() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Until(t.deadline)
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
	case <-a.termination.begun:
	}
	if a.conditions.status(agentapi.ConditionAgentDrained) == statusTrue {
		a.log.Info("The Machine is terminating, and was drained before this start")
		return
	}
	a.log.Info("The Machine is terminating", "timeLeft", a.termination.left().Round(time.Second))
	if a.awaitRelease(ctx) {
		a.drain(ctx)
	}
}

// awaitRelease returns true once nobody is working or the drain must start, and false if ctx ends first.
func (a *Agent) awaitRelease(ctx context.Context) bool {
	var warned map[string]int
	for {
		left := a.termination.left() - a.config.Drain.Timeout
		// Scan again here, so that a login since the last periodic scan counts.
		if terminals, err := a.holds.refresh(); err == nil || len(terminals) > 0 {
			warned = a.warn(terminals, left, warned)
		}
		if a.conditions.status(agentapi.ConditionHeld) == statusFalse || left <= 0 {
			return true
		}
		a.conditions.set(agentapi.ConditionAgentDrained, statusFalse, reasonWaitingForHolds, "waiting until the condition Held is False")
		if !sleep(ctx, min(scanInterval, left)) {
			return false
		}
	}
}

// warn writes to each terminal that is new or due a reminder. before and the result map each
// terminal to the number of the last warning that it got.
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

// drain runs the command and sets AgentDrained to True, whether or not it succeeds. If the agent is
// stopped first, the condition stays False and the next start runs the command again.
func (a *Agent) drain(ctx context.Context) {
	const drained = agentapi.ConditionAgentDrained
	drain := a.config.Drain
	if len(drain.Command) == 0 {
		a.conditions.set(drained, statusTrue, reasonNoDrainCommand, "no drain command is configured")
		return
	}
	a.conditions.set(drained, statusFalse, reasonDraining, "the drain command is running")
	limited, cancel := context.WithTimeout(ctx, drain.Timeout)
	defer cancel()
	switch err := runCommand(limited, drain.Command); {
	case err == nil:
		a.conditions.set(drained, statusTrue, reasonDrained, "the drain command succeeded")
	case ctx.Err() != nil:
		a.log.Info("Stopped the drain command")
	case errors.Is(limited.Err(), context.DeadlineExceeded):
		a.conditions.set(drained, statusTrue, reasonDrainTimedOut, fmt.Sprintf("the drain command was killed after %s", drain.Timeout))
	default:
		a.conditions.set(drained, statusTrue, reasonDrainFailed, "the drain command failed: "+err.Error())
	}
}
