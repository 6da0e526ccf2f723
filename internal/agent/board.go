package agent

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

const (
	statusTrue    = "True"
	statusFalse   = "False"
	statusUnknown = "Unknown"

	reasonRunning  = "Running"
	reasonStarting = "Starting"

	maxMessageBytes = 512
	heartbeatFormat = "2006-01-02T15:04:05.000000Z07:00"
)

// condition is v1alpha1.MachineCondition, as far as the agent writes it.
type condition struct {
	Type               string `json:"type"`
	Status             string `json:"status"`
	Reason             string `json:"reason,omitempty"`
	Message            string `json:"message,omitempty"`
	LastTransitionTime string `json:"lastTransitionTime,omitempty"`
	LastHeartbeatTime  string `json:"lastHeartbeatTime,omitempty"`
}

// board holds the agent's conditions. Checks write to it and heartbeats read from it, so neither waits for the other.
type board struct {
	log *slog.Logger
	// changed has an item when a status or reason has changed since the last stamp.
	changed chan struct{}

	mu         sync.Mutex
	conditions map[string]condition
	stamped    time.Time
}

// newBoard starts each type out as Unknown.
func newBoard(types []string, log *slog.Logger) *board {
	b := &board{log: log, changed: make(chan struct{}, 1), conditions: map[string]condition{}}
	for _, t := range types {
		b.conditions[t] = condition{Type: t, Status: statusUnknown, Reason: reasonStarting, LastTransitionTime: timestamp(time.Now())}
	}
	return b
}

// set lets a change of message alone wait for the next heartbeat.
func (b *board) set(kind, status, reason, message string) {
	message = plaintext.Line(message, maxMessageBytes)
	b.mu.Lock()
	old := b.conditions[kind]
	next := condition{Type: kind, Status: status, Reason: reason, Message: message, LastTransitionTime: old.LastTransitionTime}
	if old.Status != status {
		next.LastTransitionTime = timestamp(time.Now())
	}
	b.conditions[kind] = next
	changed := old.Status != status || old.Reason != reason
	if changed {
		select {
		case b.changed <- struct{}{}:
		default:
		}
	}
	b.mu.Unlock()
	if changed {
		b.log.Info("Condition changed", "type", kind, "status", status, "reason", reason, "message", message)
	}
}

func (b *board) status(kind string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.conditions[kind].Status
}

// resume carries on from what an earlier run published, so that a restart makes no condition flicker
// and does not take back an acknowledged drain.
func (b *board) resume(published []condition, terminating bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, old := range published {
		now, ours := b.conditions[old.Type]
		switch {
		case old.Type == agentapi.ConditionAgentDrained && old.Status == statusTrue && terminating, ours && now.Reason == reasonStarting:
			b.conditions[old.Type] = old
		case ours && now.Status == old.Status && old.LastTransitionTime != "":
			now.LastTransitionTime = old.LastTransitionTime
			b.conditions[old.Type] = now
		}
	}
}

// stamp returns all conditions with a heartbeat that differs from the last, whatever the clock does.
func (b *board) stamp() []condition {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-b.changed:
	default:
	}
	now := time.Now().UTC().Truncate(time.Microsecond)
	if now.Equal(b.stamped) {
		now = now.Add(-time.Microsecond)
	}
	b.stamped = now
	var all []condition
	for _, kind := range slices.Sorted(maps.Keys(b.conditions)) {
		c := b.conditions[kind]
		c.LastHeartbeatTime = now.Format(heartbeatFormat)
		all = append(all, c)
	}
	return all
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
