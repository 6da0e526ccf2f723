package machines

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

// The API server stores each of these values, and a plain Go type cannot hold it. They are written while
// no operator runs, so the next one meets them all in its first lists.
func TestMalformedObjectsStopNoOther(t *testing.T) {
	const (
		nearlyWhole = "1.0000000001"
		oddTime     = `"2026-01-01t00:00:00z"`
		oddStatus   = `{"status": {"observedGeneration": ` + nearlyWhole + `, "%s": 3000000000,
			"conditions": [{"type": "Ready", "status": "True", "reason": "R", "message": "", "lastTransitionTime": ` + oddTime + `}]}}`
	)
	s, healthy := newSite(t), newSite(t)
	most, err := cluster.MaxNesting()
	require.NoError(t, err)
	// Of the most levels that can be listed, the object and the config's own braces take the rest.
	deep := func(levels int) v1alpha1.MachineSpec {
		spec := s.spec()
		spec.ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"a":` + strings.Repeat("[", levels) + strings.Repeat("]", levels) + "}")}
		return spec
	}
	patchStatus := func(obj client.Object, patch string) {
		require.NoError(t, s.API.Status().Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
	}
	var crowded, deepMachine *v1alpha1.Machine
	var deepSet *v1alpha1.MachineSet
	restart(t, usual, func() {
		patchStatus(&v1alpha1.Provider{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}, fmt.Sprintf(oddStatus, "orphans"))
		patchStatus(s.addSet("status", 0, s.spec()), fmt.Sprintf(oddStatus, "readyReplicas"))
		s.Patch(s.addSet("spec", 0, s.spec()), `{"spec": {"maxSurge": `+nearlyWhole+`}}`)
		deepMachine, deepSet = s.addMachine("deep", deep(most-3)), s.addSet("deep", 1, deep(most-5))

		// As an agent may: a list with no room for the operator's conditions.
		conditions := make([]string, 48)
		for i := range conditions {
			conditions[i] = fmt.Sprintf(`{"type": "C%d", "status": "True", "observedGeneration": %s, "lastHeartbeatTime": %s}`, i, nearlyWhole, oddTime)
		}
		crowded = s.addMachine("crowded", v1alpha1.MachineSpec{TerminationGracePeriod: "0s"})
		patchStatus(crowded, `{"status": {"observedGeneration": `+nearlyWhole+`, "conditions": [`+strings.Join(conditions, ",")+`]}}`)
	})

	set := healthy.addSet("set", 1, healthy.spec())
	healthy.awaitLaunched(1)
	assert.Zero(t, s.awaitProvider("Ready", "Listed").Status.Orphans)
	assert.Zero(t, s.awaitSet("status", "Ready", "AllReady").Status.ReadyReplicas)
	s.awaitSet("spec", "Ready", "InvalidSpec")
	s.awaitSet("deep", "Ready", "InvalidSpec")
	assert.Contains(t, s.await("deep", "Launched", "ProviderInvalid").Condition("Ready").Message, "nested")
	s.await("crowded", "Ready", "WaitingForAgent")
	assert.Zero(t, s.cloud.Calls(fakeprovider.Create))

	for _, obj := range []client.Object{set, crowded, deepMachine, deepSet} {
		s.remove(obj)
	}
	s.awaitGone(set, crowded, deepMachine, deepSet)
}
