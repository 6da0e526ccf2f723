package signals

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/test/rig/suite"
)

const (
	ownNodes    = `target: {apiVersion: v1, kind: Node, selector: {matchLabels: {space: NS}}}, `
	everyEffect = `effect: {labels: {disk: failing}, annotations: {note: replace it}, taint: {key: disk, value: failing, effect: NoSchedule}, condition: {type: DiskFailing}}`

	asTheUserMadeIt = "label=sound note= taint=[sound] condition=[False] record=false"
	withEveryEffect = "label=failing note=replace it taint=[failing] condition=[True] record=true"
)

// nodes makes Nodes with a label, a taint and a condition that everyEffect replaces.
func (s *space) nodes(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("%s-%d", s.Namespace, i))
		s.Create(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: names[i], Labels: text{"space": s.Namespace, "disk": "sound"}},
			Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "disk", Value: "sound", Effect: corev1.TaintEffectNoSchedule}}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "DiskFailing", Status: corev1.ConditionFalse, Reason: "Checked"}}},
		})
	}
	return names
}

// nodeStates leaves out the taints and conditions that Kubernetes adds.
func (s *space) nodeStates() (states []string) {
	var list corev1.NodeList
	require.NoError(s, s.API.List(s.Context(), &list, client.MatchingLabels{"space": s.Namespace}))
	for _, n := range list.Items {
		var taints, conditions []string
		for _, taint := range n.Spec.Taints {
			if taint.Key == "disk" {
				taints = append(taints, taint.Value)
			}
		}
		for _, c := range n.Status.Conditions {
			if c.Type == "DiskFailing" {
				conditions = append(conditions, string(c.Status))
			}
		}
		states = append(states, fmt.Sprintf("label=%s note=%s taint=%v condition=%v record=%t",
			n.Labels["disk"], n.Annotations["note"], taints, conditions, n.Annotations[signal.AnnotationRecord] != ""))
	}
	return states
}

func (s *space) awaitNodes(states ...string) {
	s.Helper()
	s.Eventually(strings.Join(states, "; "), func() bool { return slices.Equal(s.nodeStates(), states) })
}

func TestEffectsFollowTheAnswerAndTheSpec(t *testing.T) {
	s := parallelSpace(t)
	s.nodes(2)
	s.answer(http.StatusOK, `["NS-0", "ghost"]`)
	made := s.signal(ownNodes + everyEffect)
	s.awaitNodes(withEveryEffect, asTheUserMadeIt)
	s.AwaitEvent(s.fill("NS-0"), signal.ReasonApplied, "taint disk=failing:NoSchedule")
	s.awaitCondition(made, v1alpha1.ConditionReady, signal.ReasonInForce)
	assert.Regexp(t, s.fill(`NS +InForce +Node +2 +1 +1 +1\n`), s.holdfast("status signals"))
	assert.Contains(t, s.holdfast("why signal/NS"), s.fill("affects NS-0."))
	assert.Contains(t, s.holdfast("why node/NS-0"), s.fill("Signal NS gives it annotation note=replace it, condition DiskFailing"))

	s.answer(http.StatusOK, `["NS-1"]`)
	s.awaitNodes(asTheUserMadeIt, withEveryEffect)
	s.AwaitEvent(s.fill("NS-0"), signal.ReasonUndone, "no longer")

	// An edit is carried out even while nothing is known.
	s.answer(http.StatusBadGateway, "")
	s.Patch(made, `{"spec": {"effect": {"taint": null, "condition": null}}}`)
	s.awaitNodes(asTheUserMadeIt, "label=failing note=replace it taint=[sound] condition=[False] record=true")

	s.Patch(made, `{"spec": {"target": {"namespaces": ["a-mistake"]}}}`)
	s.awaitCondition(made, v1alpha1.ConditionReady, "InvalidSpec")
	assert.Contains(t, s.nodeStates()[1], "label=failing")

	s.configMaps("a")
	s.answer(http.StatusOK, `["NS-1", "a"]`)
	s.Patch(made, s.fill(`{"spec": {"target": {"kind": "ConfigMap", "namespaces": ["NS"]}, "effect": {"labels": {"state": "signalled"}}}}`))
	s.awaitSignalled("a")
	assert.Equal(t, []string{asTheUserMadeIt, asTheUserMadeIt}, s.nodeStates())

	s.remove("NS")
	assert.Equal(t, "a", s.inState("own"))
}

func TestTwoSignalsSettleAndThenWriteNothing(t *testing.T) {
	s := parallelSpace(t)
	s.configMaps("a")
	s.answer(http.StatusOK, `["a"]`)
	later, err := s.tryToCreate("NS-later", "effect: {labels: {state: later}}")
	require.NoError(t, err)
	s.Eventually("the first effect", func() bool { return s.inState("later") == "a" })
	first := s.signal("")
	s.awaitSignalled("a")
	s.awaitCondition(later, v1alpha1.ConditionWarning, signal.ReasonOverruled)
	s.awaitCondition(first, v1alpha1.ConditionReady, signal.ReasonInForce)

	versions := func() string {
		var a corev1.ConfigMap
		require.True(t, s.Get("a", &a) && s.Get(first.Name, first) && s.Get(later.Name, later))
		return a.ResourceVersion + " " + first.ResourceVersion + " " + later.ResourceVersion
	}
	settled := versions()
	s.throughPolls("nothing is written", func() bool { return versions() == settled })

	s.remove("NS")
	assert.Equal(t, "a", s.inState("later"))
	s.remove("NS-later")
	assert.Equal(t, "a", s.inState("own"))
}

func TestObjectsThatChangeAreFollowedBetweenPolls(t *testing.T) {
	s := parallelSpace(t)
	s.awaitCondition(s.signal(`http: {url: "URL", interval: 1h}, select: "true"`), v1alpha1.ConditionReady, signal.ReasonInForce)
	s.configMaps("a")
	s.awaitSignalled("a")
	s.Kubectl("label", "configmap/a", "state=edited", "--overwrite")
	s.awaitSignalled("a")
	s.Kubectl("label", "configmap/a", "space-")
	s.Eventually("the user's edit to come back", func() bool { return s.inState("edited") == "a" })
}

func TestASignalThatLosesItsFinalizerIsStillUndone(t *testing.T) {
	s := parallelSpace(t)
	s.configMaps("a")
	made := s.signal(`select: "true"`)
	s.awaitSignalled("a")
	const asReplaceDoes = `{"metadata": {"finalizers": null}}`
	s.Patch(made, asReplaceDoes)
	s.Eventually("the finalizer", func() bool { return s.Get(made.Name, made) && len(made.Finalizers) == 1 })
	s.Patch(made, asReplaceDoes)
	s.remove("NS")
	s.awaitSignalled("")
}

func TestARollbackDoesNotMakeALabelTheUsers(t *testing.T) {
	s := parallelSpace(t)
	s.Kubectl("create", "deployment", "web", "--image=app:1", "--replicas=0")
	revision := func(want string) {
		s.Kubectl("wait", "deployment/web", `--for=jsonpath={.metadata.annotations.deployment\.kubernetes\.io/revision}=`+want, "--timeout=90s")
	}
	revision("1")
	s.Kubectl("set", "image", "deployment/web", "app=app:2")
	revision("2")
	s.signal(`select: "true", target: {apiVersion: apps/v1, kind: Deployment, namespaces: [NS]}`)
	web := &appsv1.Deployment{}
	recorded := func() bool { return s.Get("web", web) && web.Annotations[signal.AnnotationRecord] != "" }
	s.Eventually("the effect", recorded)
	s.Kubectl("rollout", "undo", "deployment/web")
	revision("3")
	s.Eventually("a new record", recorded)
	s.remove("NS")
	assert.False(t, recorded())
	assert.Equal(t, text{"app": "web"}, web.Labels)
}

func TestAKillInTheMiddleOfWritingLeavesNothingBehind(t *testing.T) {
	s := newSpace(t)
	const count = 40
	all, err := json.Marshal(s.nodes(count))
	require.NoError(t, err)
	s.signal(ownNodes + everyEffect)
	s.answer(http.StatusOK, string(all))
	s.Eventually("the first write", func() bool {
		return slices.ContainsFunc(s.nodeStates(), func(n string) bool { return n != asTheUserMadeIt })
	})
	suite.Restart(t, &operator, cluster, options, func() { s.answer(http.StatusBadGateway, "") })

	left := s.nodeStates()
	s.throughPolls("a new operator that knows nothing changes nothing", func() bool { return slices.Equal(left, s.nodeStates()) })
	s.answer(http.StatusOK, string(all))
	s.awaitNodes(slices.Repeat([]string{withEveryEffect}, count)...)

	s.answer(http.StatusOK, "[]")
	s.Eventually("the first undo", func() bool {
		return slices.ContainsFunc(s.nodeStates(), func(n string) bool { return n != withEveryEffect })
	})
	suite.Restart(t, &operator, cluster, options, func() { s.Kubectl("delete", "signal", s.Namespace, "--wait=false") })
	s.Eventually("the Signal to go", func() bool { return !s.Get(s.Namespace, &v1alpha1.Signal{}) })
	assert.Equal(t, slices.Repeat([]string{asTheUserMadeIt}, count), s.nodeStates())
	require.NoError(t, s.API.DeleteAllOf(t.Context(), &corev1.Node{}, client.MatchingLabels{"space": s.Namespace}))
}

func TestTheFeatureSwitchUndoesAndRestores(t *testing.T) {
	s := newSpace(t)
	s.configMaps("a")
	made := s.signal(`select: "true"`)
	s.awaitSignalled("a")
	require.NoError(t, operator.WriteSettings(fastPolls+"features: {signals: false}"))
	s.awaitCondition(made, v1alpha1.ConditionReady, "Disabled")
	assert.Equal(t, "a", s.inState("own"))
	assert.Empty(t, made.Finalizers)

	holder, err := s.tryToCreate("NS-holder", ownNodes+"effect: {hold: true}")
	require.NoError(t, err)
	require.NoError(t, operator.WriteSettings(fastPolls+"features: {holds: false}"))
	s.awaitSignalled("a")
	s.awaitCondition(holder, v1alpha1.ConditionWarning, signal.ReasonHoldsOff)
	require.NoError(t, operator.WriteSettings(fastPolls))
	s.awaitCondition(holder, v1alpha1.ConditionWarning, signal.ReasonNoWarning)
}
