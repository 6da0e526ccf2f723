package signals

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/signal"
)

func TestUnknownKeepsTheEffectsAndQuotesNothing(t *testing.T) {
	s := parallelSpace(t)
	s.configMaps("a", "b")
	s.secret("NS", "hunter2-token")
	s.requireToken("hunter2-token")
	s.answer(http.StatusOK, `["a", "hunter2-name"]`)
	made := s.signal(`http: {url: "URL?key=hunter2-query", tokenSecretRef: {name: NS, key: token}}, unknownTimeout: 2s`)
	s.awaitCondition(made, v1alpha1.ConditionReady, signal.ReasonInForce)

	var said strings.Builder
	for _, c := range []struct {
		status       int
		body, reason string
	}{
		{http.StatusInternalServerError, `["b", "hunter2"]`, signal.ReasonBadStatus},
		{http.StatusOK, `["b", "hunter2"`, signal.ReasonBadReply},
		{http.StatusOK, `{"hunter2": "b"}`, signal.ReasonSelectFailed},
	} {
		s.answer(c.status, c.body)
		said.WriteString(s.awaitCondition(made, v1alpha1.ConditionKnown, c.reason))
		s.AwaitEvent(made.Name, c.reason, "")
	}
	said.WriteString(s.awaitCondition(made, v1alpha1.ConditionReady, signal.ReasonUnknown))
	assert.Equal(t, "a", s.inState("signalled"))
	assert.Contains(t, s.holdfast("why signal/NS"), "effects stay as they are: select fails")

	s.requireToken("hunter2-rotated")
	s.answer(http.StatusOK, `["b"]`)
	said.WriteString(s.awaitCondition(made, v1alpha1.ConditionKnown, signal.ReasonBadStatus))
	s.secret("NS", "hunter2-rotated\n")
	s.awaitSignalled("b")
	s.awaitCondition(made, v1alpha1.ConditionReady, signal.ReasonInForce)
	for _, published := range []string{said.String(), operator.Logs(), s.Kubectl("get", "events", "-A", "-o", "yaml")} {
		assert.NotContains(t, published, "hunter2")
	}
}

func TestTheBreakerAddsNothingButStillUndoes(t *testing.T) {
	s := parallelSpace(t)
	s.configMaps("a", "b", "c", "d", "e")
	s.answer(http.StatusOK, `["a", "b"]`)
	made := s.signal("maxAffected: null")
	s.awaitSignalled("a b")

	s.answer(http.StatusOK, `["b", "c", "d"]`)
	assert.Contains(t, s.awaitCondition(made, v1alpha1.ConditionBreakerOpen, signal.ReasonTooManySelected), "3 of 5 are selected and maxAffected allows 2")
	s.throughPolls("nothing new is affected", func() bool { return s.inState("signalled") == "b" })
	metrics, err := operator.Metrics(t.Context())
	require.NoError(t, err)
	assert.InDelta(t, 1, metrics.Select("holdfast_signal_breaker_open", s.fill(`signal="NS"`)).Sum(), 0)

	s.Patch(made, `{"spec": {"maxAffected": 3}}`)
	s.awaitSignalled("b c d")
}

func TestForEndsWithAPollOfItsOwn(t *testing.T) {
	s := parallelSpace(t)
	s.configMaps("a")
	s.answer(http.StatusOK, `["a"]`)
	began := time.Now()
	s.signal(`http: {url: "URL", interval: 1h}, for: 3s`)
	s.awaitSignalled("a")
	assert.GreaterOrEqual(t, time.Since(began), 3*time.Second)
}

func TestAMissingKindRightOrSchemaIsReportedWithItsCure(t *testing.T) {
	s := parallelSpace(t)
	made := s.signal(`select: "true", target: {apiVersion: example.com/v1, kind: Widget, namespaces: [NS]}, effect: {condition: {type: Worn}}`)
	s.awaitCondition(made, v1alpha1.ConditionReady, kinds.ReasonUnknownKind)

	define := func(condition string) {
		s.Apply(`# YAML
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {
  group: example.com, names: {kind: Widget, plural: widgets}, scope: Namespaced, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, properties: {status: {type: object, properties: {conditions: {type: array, items: {type: object, ` + condition + `}}}}}}}}]}}`)
	}
	define("properties: {type: {type: string}, status: {type: string}}")
	_, role, found := strings.Cut(s.awaitCondition(made, v1alpha1.ConditionReady, kinds.ReasonForbidden), "Apply this ClusterRole: ")
	require.True(t, found)
	s.Apply(role)
	widget := &unstructured.Unstructured{}
	require.NoError(t, widget.UnmarshalJSON([]byte(`{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}`)))
	s.Create(widget)

	// A condition that lost its message could never be undone, so it is not written.
	assert.Contains(t, s.awaitCondition(made, v1alpha1.ConditionReady, signal.ReasonWriteFailed), "does not keep the change")
	require.True(t, s.Get("w", widget))
	assert.NotContains(t, widget.Object, "status")

	define("x-kubernetes-preserve-unknown-fields: true")
	s.awaitCondition(made, v1alpha1.ConditionReady, signal.ReasonInForce)
	assert.Equal(t, "True", s.Kubectl("get", "widget/w", "-o", "jsonpath={.status.conditions[0].status}"))

	s.Kubectl("delete", "crd/widgets.example.com")
	s.awaitCondition(made, v1alpha1.ConditionReady, kinds.ReasonUnknownKind)
	s.remove("NS")
}

func TestBadSpecs(t *testing.T) {
	s := parallelSpace(t)
	for spec, want := range (text{
		ownNodes + `effect: {taint: {key: a, effect: NoExecute}}`: "a Signal never removes anything",
		`effect: {taint: {key: a, effect: NoSchedule}}`:           "kind Node",
		`effect: {hold: true}`:                                    "kind Pod or Node",
		`effect: {}`:                                              "at least one",
		`schedule: {cron: "@daily", duration: 1h}`:                "exactly one",
		`http: {url: "http://me:secret@a.invalid"}`:               "no user or password",
		`select: null`:                                            "needs select",
		`maxAffected: 140%`:                                       "from 0% to 100%",
	}) {
		_, err := s.tryToCreate("NS", spec)
		assert.ErrorContains(t, err, want, spec)
	}

	s.configMaps("a")
	made := s.signal(`select: "true"`)
	s.awaitSignalled("a")
	s.Patch(made, `{"spec": {"select": "body.map(r,"}}`)
	assert.Contains(t, s.awaitCondition(made, v1alpha1.ConditionReady, requeue.ReasonInvalidSpec), "line 1, column 12")
	assert.Equal(t, "a", s.inState("signalled"))
	s.remove("NS")
	assert.Equal(t, "a", s.inState("own"))
}

func TestNoRoleThatTeamsGetCanWriteASignal(t *testing.T) {
	s := parallelSpace(t)
	s.Kubectl("create", "clusterrolebinding", s.Namespace, "--clusterrole=admin", "--user=team")
	may := func(verb, resource string) bool {
		_, err := cluster.Kubectl(t.Context(), "auth", "can-i", verb, resource, "--as=team")
		return err == nil
	}
	s.Eventually("the binding", func() bool { return may("create", "deployments") })
	for _, verb := range []string{"create", "update", "patch", "delete"} {
		assert.False(t, may(verb, "signals.holdfast.dev"), verb)
	}
}
