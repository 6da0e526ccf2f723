package machines

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func TestAConditionThatHasNotAppearedGetsTheFirstTimeout(t *testing.T) {
	s := parallelSite(t)
	spec := s.watched("1h", "1h")
	spec.Health.Conditions = []string{"AgentReady", "Warm"}
	m := s.launch("m", spec)
	s.report("m", "AgentReady")
	s.outlastAReaping("1s", "0s")
	require.Nil(t, s.machine("m").Condition("MarkedForDeletion"))

	s.Patch(m, `{"spec": {"health": {"firstHeartbeatTimeout": "1s"}}}`)
	assert.Contains(t, s.await("m", "MarkedForDeletion", "Unhealthy").Condition("MarkedForDeletion").Message, "Warm is missing")
}

func TestMachinesOutsideASetAreToldOfTheirBreakerAndTheirTime(t *testing.T) {
	s := parallelSite(t)
	var a *v1alpha1.Machine
	awaitTime := func(has bool) {
		s.until(fmt.Sprintf("a's time of deletion to be set: %t", has), func(from client.Reader) bool {
			a = &v1alpha1.Machine{}
			return s.read(from, s.key("a"), a) && (a.Status.EarliestDeletion != "") == has
		})
	}
	s.launch("a", s.watched("1s", "1h"))
	s.report("a", "AgentReady")
	awaitTime(true)

	s.launch("b", s.watched("1s", "1h"))
	s.report("b", "AgentReady")
	s.AwaitEvent("a", "BreakerOpen", "outside a set")
	awaitTime(false)
	assert.NotContains(t, a.Condition("MarkedForDeletion").Message, "at the earliest")

	s.Patch(s.machine("b"), `{"metadata": {"annotations": {"holdfast.dev/exempt": "true"}}}`)
	awaitTime(true)
	s.AwaitEvent("a", "DeletionScheduled", string(a.Status.EarliestDeletion)+" at the earliest")
	mark := a.Condition("MarkedForDeletion")
	assert.Contains(t, mark.Message, a.Condition("AgentReady").LastHeartbeatTime.Time().Format(time.RFC3339))
	assert.Contains(t, mark.Message, string(a.Status.EarliestDeletion))
	assert.False(t, a.Status.EarliestDeletion.Time().Before(mark.LastTransitionTime.Time().Add(time.Hour)))
}
