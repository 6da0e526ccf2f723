package lifecycle

import (
	"fmt"
	"time"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

var nothingLeft = status.State{Reason: machine.ReasonTerminated, Message: "Nothing of the Machine is left"}

// released decides the first stage of termination. If the agent's last report was Held, that stands
// even if the agent has gone silent since.
func released(m *v1alpha1.Machine, instanceGone bool, silentFor time.Duration, pastDeadline bool) status.State {
	timing, err := heartbeat.ParseTiming(m.Spec.Health.Timing)
	markedSilent := m.Is(agentapi.ConditionMarkedForDeletion) &&
		machine.HasReason(m, agentapi.ConditionMarkedForDeletion, machine.ReasonHeartbeatStopped, machine.ReasonNeverReported)
	noAgent := latestBeat(m) == "" || markedSilent || (err == nil && silentFor >= timing.StaleAfter)

	var waiting status.State
	switch {
	case instanceGone:
		return status.State{True: true, Reason: machine.ReasonInstanceGone, Message: "The instance is not running"}
	case m.Is(agentapi.ConditionHeld):
		waiting = status.State{Reason: machine.ReasonHeld, Message: "Someone is working on the machine: " + m.Condition(agentapi.ConditionHeld).Message}
	case m.Is(agentapi.ConditionAgentDrained):
		return status.State{True: true, Reason: machine.ReasonAgentDrained, Message: "The agent has acknowledged"}
	case noAgent && m.Spec.ProviderRef != nil:
		return status.State{True: true, Reason: machine.ReasonNoAgent, Message: "No agent is reporting"}
	default:
		waiting = status.State{Reason: machine.ReasonWaitingForAgent, Message: "The agent has not acknowledged"}
	}
	if pastDeadline {
		return status.State{True: true, Reason: machine.ReasonDeadlinePassed, Message: "terminationGracePeriod ended the wait. " + waiting.Message}
	}
	return waiting
}

// summarize derives the phase and the Ready condition from the rest of the status.
func summarize(m *v1alpha1.Machine, terminated bool, now time.Time) {
	phase, ready := summary(m, terminated)
	m.Status.Phase, m.Status.ObservedGeneration = phase, v1alpha1.Generation(m.Generation)
	machine.SetCondition(m, agentapi.ConditionReady, ready, now)
}

func summary(m *v1alpha1.Machine, terminated bool) (v1alpha1.Phase, status.State) {
	because := func(kind string) status.State {
		if c := m.Condition(kind); c != nil {
			return status.State{Reason: c.Reason, Message: c.Message}
		}
		return status.State{Reason: machine.ReasonStarting, Message: "The operator is at work on the Machine"}
	}
	switch {
	case terminated:
		return v1alpha1.PhaseStopped, nothingLeft
	case m.DeletionTimestamp != nil:
		return v1alpha1.PhaseTerminating, because(machine.TerminationStages[machine.StageOf(m)].Condition)
	case hasFailed(m):
		return v1alpha1.PhaseFailed, because(agentapi.ConditionLaunched)
	case needsLaunch(m):
		return v1alpha1.PhasePending, because(agentapi.ConditionLaunched)
	case m.Status.InstanceState == string(providerapi.StateStopped):
		return v1alpha1.PhaseStopped, status.State{Reason: machine.ReasonInstanceStopped, Message: "The instance is switched off"}
	}

	// A Machine that has been Running stays so while it is unwell.
	phase := v1alpha1.PhasePending
	if m.Status.Phase == v1alpha1.PhaseRunning {
		phase = v1alpha1.PhaseRunning
	}
	if m.Is(agentapi.ConditionMarkedForDeletion) {
		return phase, because(agentapi.ConditionMarkedForDeletion)
	}
	for _, name := range m.Spec.Health.Conditions {
		switch c := m.Condition(name); {
		case c == nil:
			return phase, status.State{Reason: machine.ReasonWaitingForAgent, Message: "The agent has not reported " + name}
		case !m.Is(name):
			return phase, status.State{Reason: machine.ReasonUnhealthy, Message: fmt.Sprintf("%s is %s: %s", name, c.Status, c.Message)}
		}
	}
	return v1alpha1.PhaseRunning, status.State{True: true, Reason: machine.ReasonHealthy, Message: "The agent reports that all is well"}
}
