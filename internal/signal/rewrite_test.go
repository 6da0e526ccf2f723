package signal

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// usersNode has a value of the user's own for the first key of each sort in someKeys.
const usersNode = `
metadata: {name: a, uid: u, labels: {zone: east}, annotations: {note: ""}}
spec:
  taints: [{key: disk, value: old, effect: NoSchedule}, {key: disk, value: old, effect: NoExecute, timeAdded: "2029-01-01T00:00:00Z"}]
status:
  conditions: [{type: Hot, status: "False", reason: Cool, lastHeartbeatTime: "2029-01-01T00:00:00Z"}, {type: Ready, status: "True"}]`

var someKeys = []string{
	"label:zone", "annotation:note", "taint:disk:NoSchedule", "condition:Hot",
	"label:new", "annotation:new", "taint:new:PreferNoSchedule", "condition:New", keyHold,
}

func object(t testing.TB, manifest string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), &obj.Object))
	return obj
}

func stepsOf(signal string, want Effect) []step {
	return rewrite{signal: signal, want: want, written: someKeys, now: noon}.steps()
}

func give(obj *unstructured.Unstructured, signal string, want Effect) {
	for _, s := range stepsOf(signal, want) {
		s.edit(obj)
	}
}

func everything(value string) Effect {
	effect := Effect{}
	for _, key := range someKeys {
		if effect[key] = value; isCondition(key) {
			effect[key] = ""
		}
	}
	return effect
}

// assertSame ignores the order of taints and conditions.
func assertSame(t *testing.T, want, got *unstructured.Unstructured) {
	t.Helper()
	assert.Equal(t, want.Object["metadata"], got.Object["metadata"])
	assert.ElementsMatch(t, itemsOf(want, "spec", "taints"), itemsOf(got, "spec", "taints"))
	assert.ElementsMatch(t, itemsOf(want, "status", "conditions"), itemsOf(got, "status", "conditions"))
}

func TestWhatTheUserHadComesBack(t *testing.T) {
	node := object(t, usersNode)
	give(node, "s", everything("ours"))
	assert.Equal(t, map[string]string{"zone": "ours", "new": "ours"}, node.GetLabels())
	assert.Contains(t, itemsOf(node, "spec", "taints"), item{"key": "disk", "value": "ours", "effect": "NoSchedule"})
	assert.Contains(t, itemsOf(node, "status", "conditions"),
		item{"type": "Hot", "status": "True", "reason": "Signal", "message": "Selected by Signal s", "lastTransitionTime": "2030-01-01T12:00:00Z"})
	assert.Equal(t, map[string]Claim{"s": {Effect: everything("ours")}}, Read(node).Claims)

	settled := node.DeepCopy()
	for _, s := range (rewrite{signal: "s", want: everything("ours"), now: noon.Add(time.Hour)}).steps() {
		s.edit(node)
		assert.Equal(t, settled, node, "a step that has nothing to do changes something")
	}
	give(node, "s", nil)
	assertSame(t, object(t, usersNode), node)
}

func TestAValueThatTheUserAlreadyHadStays(t *testing.T) {
	node := object(t, usersNode)
	give(node, "s", Effect{"label:zone": "east"})
	give(node, "s", nil)
	assertSame(t, object(t, usersNode), node)
}

func TestAUsersLaterEditIsWhatStays(t *testing.T) {
	for _, repaired := range []bool{false, true} {
		node, want := object(t, usersNode), Effect{"label:zone": "ours"}
		give(node, "s", want)
		node.SetLabels(map[string]string{"zone": "west"})
		assert.True(t, Read(node).Claims["s"].Drifted)
		if repaired {
			give(node, "s", want)
			assert.Equal(t, "ours", node.GetLabels()["zone"])
		}
		give(node, "s", nil)
		assert.Equal(t, "west", node.GetLabels()["zone"])
	}
}

func TestWhatAUserRemovesMeanwhileStaysRemoved(t *testing.T) {
	for _, repaired := range []bool{false, true} {
		node, want := object(t, usersNode), Effect{"taint:disk:NoSchedule": "ours"}
		give(node, "s", want)
		taint := partOf(node, "taint:disk:NoSchedule")
		if taint.set(nil); repaired {
			give(node, "s", want)
		}
		give(node, "s", nil)
		_, found := taint.get()
		assert.False(t, found)
	}
}

func TestTheFirstSignalByNameDecidesAKey(t *testing.T) {
	for _, order := range [][]string{{"a", "b"}, {"b", "a"}} {
		node := object(t, usersNode)
		for _, name := range order {
			give(node, name, everything(name))
		}
		assert.Equal(t, map[string]Claim{"a": {Effect: everything("a")}, "b": {Effect: everything("b"), Overruled: true}}, Read(node).Claims)
		assert.Equal(t, "a", node.GetLabels()["zone"])

		give(node, order[0], nil)
		assert.Equal(t, map[string]Claim{order[1]: {Effect: everything(order[1])}}, Read(node).Claims)
		assert.Equal(t, order[1], node.GetLabels()["zone"])
		give(node, order[1], nil)
		assertSame(t, object(t, usersNode), node)
	}
}

// Each step is one write, so a crash or another Signal's write can come after any of them.
func TestNoCrashLeavesAnEffectBehindOrLosesTheUsersValue(t *testing.T) {
	names := []string{"a", "b", "c"}
	for seed := range uint64(2000) {
		random, node := rand.New(rand.NewPCG(seed, 0)), object(t, usersNode)
		for range 8 {
			name := names[random.IntN(len(names))]
			want := everything(name)
			for _, key := range someKeys {
				if random.IntN(2) == 0 {
					delete(want, key)
				}
			}
			for _, s := range stepsOf(name, want)[:1+random.IntN(3)] {
				s.edit(node)
			}
		}
		for _, i := range random.Perm(len(names)) {
			if _, found := Read(node).Claims[names[i]]; found { // Only these objects are written.
				give(node, names[i], nil)
			}
		}
		assertSame(t, object(t, usersNode), node)
		require.False(t, t.Failed(), "seed %d", seed)
	}
}

func TestAForgedRecordReachesOnlyTheSignalsOwnKeys(t *testing.T) {
	node := object(t, usersNode)
	forged, err := json.Marshal(record{
		"taint:disk:NoExecute": {By: map[string]string{"s": "old"}},
		"label:privileged":     {By: map[string]string{"s": ""}, Was: new("true")},
		"condition:New":        {By: map[string]string{"s": ""}, Was: new(`{"type": "Ready", "status": "False"}`)},
	})
	require.NoError(t, err)
	give(node, "s", Effect{"condition:New": ""})
	part{node, sortAnnotation, AnnotationRecord}.set(new(string(forged)))
	give(node, "s", nil)
	assertSame(t, object(t, usersNode), node)
}

func TestASelectorSeesTheObjectsOwnLabels(t *testing.T) {
	node := object(t, usersNode)
	before := Read(node)
	give(node, "s", everything("ours"))
	assert.Equal(t, before.labels, Read(node).labels)
}

func FuzzRecord(f *testing.F) {
	f.Add(`{"label:zone": {"by": {"s": "x"}, "was": "east"}}`)
	f.Add(`{"condition:Hot": {"by": {"s": "", "t": ""}, "was": "null"}, "taint:": {"by": null}, "spec:x": {"by": {"s": ""}}}`)
	f.Add(`[null`)
	f.Fuzz(func(t *testing.T, text string) {
		node := object(t, usersNode)
		part{node, sortAnnotation, AnnotationRecord}.set(&text)
		give(node, "s", everything("ours"))
		assert.Equal(t, slices.Sorted(slices.Values(someKeys)), Read(node).Claims["s"].Effect.Keys())
		give(node, "s", nil)
		assert.NotContains(t, Read(node).Claims, "s")
		assert.Subset(t, []string{"zone", "new"}, slices.Collect(maps.Keys(node.GetLabels())))
		assert.Contains(t, itemsOf(node, "status", "conditions"), item{"type": "Ready", "status": "True"})
	})
}
