package health

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/watchers"
)

func TestDecide(t *testing.T) {
	const marked = "MarkedForDeletion"
	silent := watchers.Verdict{Health: watchers.Stale, Cause: watchers.Silent, Due: true}
	failing := watchers.Verdict{Health: watchers.Stale, Cause: watchers.Failing, Due: true}
	replaced := silent
	replaced.UID = "another"

	for name, c := range map[string]struct {
		conditions   []string
		verdict      watchers.Verdict
		open, remove bool
		reason       string
	}{
		"healthy writes nothing":      {verdict: watchers.Verdict{Health: watchers.Healthy}},
		"unjudged keeps its mark":     {conditions: []string{marked}},
		"marked before it is deleted": {verdict: silent, reason: "HeartbeatStopped"},
		"deleted when due":            {conditions: []string{marked}, verdict: silent, reason: "HeartbeatStopped", remove: true},
		"not a replacement":           {conditions: []string{marked}, verdict: replaced},
		"not in an outage":            {conditions: []string{marked}, verdict: silent, open: true, reason: "HeartbeatStopped"},
		"not from under a person":     {conditions: []string{marked, "Held"}, verdict: failing, reason: "Unhealthy"},
		"a dead agent's hold is old":  {conditions: []string{marked, "Held"}, verdict: silent, reason: "HeartbeatStopped", remove: true},
		"recovery":                    {conditions: []string{marked}, verdict: watchers.Verdict{Health: watchers.Healthy}, reason: "Recovered"},
		"unreadable":                  {verdict: watchers.Verdict{Health: watchers.Unreadable, Err: errors.New("bad")}, reason: "HeartbeatUnreadable"},
	} {
		m := &v1alpha1.Machine{}
		for _, kind := range c.conditions {
			m.Status.Conditions = append(m.Status.Conditions, v1alpha1.MachineCondition{Type: kind, Status: metav1.ConditionTrue})
		}
		mark, remove := decide(m, c.verdict, c.open)
		assert.Equal(t, c.remove, remove, name)
		if c.reason == "" {
			assert.Nil(t, mark, name)
		} else if assert.NotNil(t, mark, name) {
			assert.Equal(t, c.reason, mark.Reason, name)
			assert.Equal(t, c.verdict.Health == watchers.Stale, mark.True, name)
		}
	}
}
