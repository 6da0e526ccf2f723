package lifecycle

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// managed makes a Machine with conditions written as Type, !Type for False, and Type:Reason.
func managed(conditions string) *v1alpha1.Machine {
	m := &v1alpha1.Machine{Spec: v1alpha1.MachineSpec{
		ProviderRef: &v1alpha1.ProviderReference{Name: "local"},
		Health: v1alpha1.MachineHealth{
			Conditions: []string{"AgentReady"},
			Timing:     v1alpha1.Timing{StaleAfter: "3m", FirstHeartbeatTimeout: "10m", DeletionGracePeriod: "2m"},
		},
	}}
	for word := range strings.FieldsSeq(conditions) {
		c := v1alpha1.MachineCondition{Status: metav1.ConditionTrue}
		if rest, negated := strings.CutPrefix(word, "!"); negated {
			word, c.Status = rest, metav1.ConditionFalse
		}
		if c.Type, c.Reason, _ = strings.Cut(word, ":"); c.Type == "AgentReady" {
			c.LastHeartbeatTime = "2030-01-01T00:00:00Z"
		}
		m.Status.Conditions = append(m.Status.Conditions, c)
	}
	return m
}

func unmanaged(conditions string) *v1alpha1.Machine {
	m := managed(conditions)
	m.Spec.ProviderRef = nil
	return m
}

func TestReleased(t *testing.T) {
	for name, c := range map[string]struct {
		m                  *v1alpha1.Machine
		gone, pastDeadline bool
		silentFor          time.Duration
		want               string
	}{
		"a live agent is waited for":    {m: managed("AgentReady"), want: "!WaitingForAgent"},
		"until it acknowledges":         {m: managed("AgentReady AgentDrained"), want: "AgentDrained"},
		"a hold outlasts that":          {m: managed("AgentReady AgentDrained Held"), want: "!Held"},
		"and the agent's silence":       {m: managed("AgentReady Held"), silentFor: time.Hour, want: "!Held"},
		"but not the deadline":          {m: managed("AgentReady Held"), pastDeadline: true, want: "DeadlinePassed"},
		"nor the instance":              {m: managed("AgentReady Held"), gone: true, want: "InstanceGone"},
		"no agent ever came":            {m: managed(""), want: "NoAgent"},
		"the agent has died":            {m: managed("AgentReady"), silentFor: 3 * time.Minute, want: "NoAgent"},
		"it was reaped for silence":     {m: managed("AgentReady MarkedForDeletion:HeartbeatStopped"), want: "NoAgent"},
		"it was reaped for a check":     {m: managed("AgentReady MarkedForDeletion:Unhealthy"), want: "!WaitingForAgent"},
		"an unmanaged one always waits": {m: unmanaged(""), silentFor: time.Hour, want: "!WaitingForAgent"},
	} {
		state := released(c.m, c.gone, c.silentFor, c.pastDeadline)
		reason, negated := strings.CutPrefix(c.want, "!")
		assert.Equal(t, reason, state.Reason, name)
		assert.Equal(t, !negated, state.True, name)
	}
}

func TestSummary(t *testing.T) {
	ran := managed("Launched !AgentReady")
	ran.Status.Phase = v1alpha1.PhaseRunning
	stopped := managed("Launched AgentReady")
	stopped.Status.InstanceState = "Stopped"
	draining := managed("Launched AgentReady Released !NodesDrained:WaitingForPods")
	draining.DeletionTimestamp = &metav1.Time{}

	for want, m := range map[string]*v1alpha1.Machine{
		"Pending ProviderThrottled":  managed("!Launched:ProviderThrottled AgentReady"),
		"Pending WaitingForAgent":    managed("Launched"),
		"Pending Unhealthy":          unmanaged("!AgentReady"),
		"Running Healthy":            unmanaged("AgentReady"),
		"Running Unhealthy":          ran,
		"Pending NeverReported":      managed("Launched MarkedForDeletion:NeverReported"),
		"Stopped InstanceStopped":    stopped,
		"Failed ProviderInvalid":     managed("!Launched:ProviderInvalid"),
		"Failed InstanceVanished":    managed("!Launched:InstanceVanished AgentReady"),
		"Terminating WaitingForPods": draining,
	} {
		phase, ready := summary(m, false)
		assert.Equal(t, want, string(phase)+" "+ready.Reason)
		assert.Equal(t, want == "Running Healthy", ready.True, want)
	}
}

func TestWhenNotFoundMeansGone(t *testing.T) {
	for name, c := range map[string]struct {
		evidence
		gone bool
	}{
		"one NotFound":                 {evidence{silentFor: time.Hour}, false},
		"settled, with a silent agent": {evidence{missingFor: time.Minute, silentFor: time.Minute}, true},
		"the agent still reports":      {evidence{missingFor: time.Hour, silentFor: time.Second}, false},
		"the kubelet still reports":    {evidence{missingFor: time.Hour, silentFor: time.Hour, kubeletReports: true}, false},
		"after our delete":             {evidence{expected: true, terminating: true}, true},
		"even then the kubelet counts": {evidence{expected: true, terminating: true, kubeletReports: true}, false},
		"but not for ever":             {evidence{missingFor: 5 * time.Minute, terminating: true, kubeletReports: true}, true},
	} {
		assert.Equal(t, c.gone, c.doubt(settings.Default().Machines) == "", name)
	}
}
