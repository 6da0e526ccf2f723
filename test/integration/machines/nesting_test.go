package machines

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

// Not parallel, since the policy is for the whole cluster and TestMalformedObjectsStopNoOther stores what it refuses.
func TestPolicyRefusesAConfigThatCouldBreakLists(t *testing.T) {
	const refusal = "fewer than 9,000 opening brackets"
	s, api := testspace.New(t, cluster), cluster.Clientset.CoreV1().RESTClient()
	path := "/apis/holdfast.dev/v1alpha1/namespaces/" + s.Namespace + "/"
	create := func(kind, name, config string, dryRun ...string) error {
		spec := `{"providerConfig": ` + config + `}`
		if kind == "MachineSet" {
			spec = `{"template": {"spec": {"providerRef": {"name": "absent"}, "providerConfig": ` + config + `}}}`
		}
		body := fmt.Appendf(nil, `{"apiVersion": "holdfast.dev/v1alpha1", "kind": %q, "metadata": {"name": %q}, "spec": %s}`, kind, name, spec)
		return api.Post().AbsPath(path+strings.ToLower(kind)+"s").SetHeader("Content-Type", "application/json").
			VersionedParams(&metav1.CreateOptions{DryRun: dryRun}, metav1.ParameterCodec).Body(body).Do(t.Context()).Error()
	}
	patch := func(body string) error {
		return api.Patch(types.JSONPatchType).AbsPath(path + "machines/earlier").Body([]byte(body)).Do(t.Context()).Error()
	}
	deep := `{"a": ` + strings.Repeat("[", 9990) + strings.Repeat("]", 9990) + `}`
	// Its brackets count like levels, and it is quick to store.
	require.NoError(t, create("Machine", "earlier", `{"a": "`+strings.Repeat("{", 9000)+`"}`))

	const policy = "../../../config/admission/nesting_policy.yaml"
	awaitAnswer := func(check func(*assert.CollectT, error)) {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			check(c, create("Machine", "probe", `{"a": "`+strings.Repeat("[", 9000)+`"}`, metav1.DryRunAll))
		}, time.Minute, 100*time.Millisecond)
	}
	s.Kubectl("apply", "-f", policy)
	defer func() {
		s.Kubectl("delete", "-f", policy)
		awaitAnswer(func(c *assert.CollectT, err error) { assert.NoError(c, err) })
		s.Kubectl("delete", "machines.holdfast.dev", "earlier", "--wait=false")
	}()
	awaitAnswer(func(c *assert.CollectT, err error) { assert.ErrorContains(c, err, refusal) })

	usual := `{"a": [1, 1.5, null, true, {"b": {}}], "c": null, "userData": "` + strings.Repeat("x", 500<<10) + `"}`
	for _, kind := range []string{"Machine", "MachineSet"} {
		assert.ErrorContains(t, create(kind, "deep", deep, metav1.DryRunAll), refusal, kind)
		assert.NoError(t, create(kind, "usual", usual, metav1.DryRunAll), kind)
	}
	assert.NoError(t, patch(`[{"op": "add", "path": "/metadata/annotations", "value": {"a": "b"}}]`))
	assert.ErrorContains(t, patch(`[{"op": "add", "path": "/spec/providerConfig/b", "value": 1}]`), refusal)
}
