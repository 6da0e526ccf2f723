package signal

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func planOf(t *testing.T, manifest string) (*Plan, error) {
	t.Helper()
	var spec v1alpha1.SignalSpec
	require.NoError(t, yaml.Unmarshal([]byte("{"+manifest+"}"), &spec))
	return NewPlan("s", spec)
}

func TestDecide(t *testing.T) {
	const target = `target: {apiVersion: v1, kind: Pod, namespaces: [x, z], selector: {matchLabels: {app: web}}}, `
	due := func(names string) *Selection {
		s := &Selection{Names: map[string]Stage{}}
		for name := range strings.FieldsSeq(names) {
			s.Names[name] = Due
		}
		return s
	}
	for name, c := range map[string]struct {
		spec, affected string
		selection      *Selection
		// changes has a + for each object that gains something, and a - for each that loses all.
		changes string
		want    Decision
	}{
		"a list":                          {selection: due("x/a x/b"), changes: "+x/a +x/b", want: Decision{Selected: 2}},
		"a bare name is in any namespace": {selection: due("a"), changes: "+x/a +z/a", want: Decision{Selected: 2}},
		"names outside the target":        {selection: due("x/db other/a ghost x/"), want: Decision{Unmatched: 4}},
		"nothing has changed":             {affected: "x/a", selection: due("x/a"), want: Decision{Selected: 1, Affected: 1}},
		"no longer selected":              {affected: "x/a", selection: due(""), changes: "-x/a", want: Decision{Affected: 1}},
		"no longer in the target":         {affected: "x/db", selection: due("db"), changes: "-x/db", want: Decision{Affected: 1, Unmatched: 1}},
		"unknown adds and takes nothing":  {affected: "x/a", want: Decision{Affected: 1}},
		"unknown, but out of the target":  {affected: "x/db", changes: "-x/db", want: Decision{Affected: 1}},
		"the breaker adds nothing, but still undoes": {
			affected: "x/a x/d", selection: due("x/a x/b x/c"), changes: "-x/d", want: Decision{Selected: 3, Affected: 2, BreakerOpen: true},
		},
		"a count":             {spec: ", maxAffected: 1", selection: due("a"), want: Decision{Selected: 2, BreakerOpen: true}},
		"true has no breaker": {selection: &Selection{All: Due}, changes: "+x/a +x/b +x/c +x/d +z/a", want: Decision{Selected: 5}},
		"pending adds nothing, and takes nothing after a restart": {
			affected: "x/a", selection: &Selection{All: Pending}, want: Decision{Selected: 5, Pending: 4, Affected: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := planOf(t, target+`effect: {labels: {hot: "yes"}}`+c.spec)
			require.NoError(t, err)
			objects := map[types.NamespacedName]*Object{}
			for name := range strings.FieldsSeq("x/a x/b x/c x/d z/a x/db other/a") {
				pod := object(t, fmt.Sprintf("metadata: {labels: {app: %s}}", cmp.Or(map[string]string{"x/db": "db"}[name], "web")))
				if strings.Contains(c.affected+" ", name+" ") {
					give(pod, "s", plan.Effect)
				}
				namespace, name, _ := strings.Cut(name, "/")
				objects[types.NamespacedName{Namespace: namespace, Name: name}] = Read(pod)
			}
			d := Decide(plan, maps.All(objects), c.selection)
			changes := []string{}
			for _, change := range d.Changes {
				changes = append(changes, map[bool]string{true: "+", false: "-"}[len(change.To) > 0]+change.Key.String())
			}
			assert.ElementsMatch(t, strings.Fields(c.changes), changes)
			assert.Equal(t, 5, d.Matched)
			assert.Equal(t, c.want, Decision{Selected: d.Selected, Pending: d.Pending, Affected: d.Affected, Unmatched: d.Unmatched, BreakerOpen: d.BreakerOpen})
		})
	}
}

func TestOnlyAPodThatHasOptedInIsHeld(t *testing.T) {
	plan, err := planOf(t, `target: {apiVersion: v1, kind: Pod}, effect: {hold: true}`)
	require.NoError(t, err)
	d := Decide(plan, maps.All(map[types.NamespacedName]*Object{
		{Name: "in"}:     Read(object(t, `metadata: {uid: u, labels: {holdfast.dev/pod-uid: u}}`)),
		{Name: "copied"}: Read(object(t, `metadata: {uid: v, labels: {holdfast.dev/pod-uid: u}}`)),
		{Name: "out"}:    Read(object(t, `metadata: {uid: w}`)),
	}), &Selection{All: Due})
	assert.Equal(t, []Change{{Key: types.NamespacedName{Name: "in"}, To: Effect{keyHold: ""}}}, d.Changes)
	assert.Equal(t, 2, d.NotOptedIn)
}

func TestEffectsThatAreRefused(t *testing.T) {
	for _, c := range []struct{ kind, effect, want string }{
		{"Node", `taint: {key: a, effect: NoExecute}`, "never removes anything"},
		{"Node", `taint: {key: "a:NoSchedule", effect: NoExecute}`, "never removes anything"},
		{"Node", `taint: {key: node.kubernetes.io/out-of-service, effect: NoSchedule}`, "force-deletes"},
		{"Pod", `taint: {key: a, effect: NoSchedule}`, "kind Node"},
		{"Node", `condition: {type: Ready}`, "belongs to Kubernetes"},
		{"Pod", `condition: {type: DisruptionTarget}`, "belongs to Kubernetes"},
		{"Pod", `condition: {type: holdfast.dev/Held}`, "holdfast's own"},
		{"Pod", `labels: {holdfast.dev/protect: "false"}`, "holdfast's own"},
		{"Pod", `labels: {a: "two words"}`, `label "a": a valid label`},
		{"Pod", `annotations: {"a b": c}`, `annotation "a b": name part`},
		{"Pod", `annotations: {a: ` + strings.Repeat("x", 1025) + `}`, "at most 1024 bytes"},
		{"Secret", `hold: true`, "kind Pod or Node"},
		{"Pod", `labels: {}`, "at least one"},
	} {
		_, err := planOf(t, fmt.Sprintf("target: {apiVersion: v1, kind: %s}, effect: {%s}", c.kind, c.effect))
		assert.ErrorContains(t, err, c.want, c.effect)
	}
	_, err := planOf(t, `target: {apiVersion: apps/v1, kind: StatefulSet}, effect: {annotations: {holdfast.dev/rollout-paused: "true"}}`)
	assert.NoError(t, err)
}

func TestWhichEditsCanStrandAnEffect(t *testing.T) {
	spec := func(kind, namespaces, labels string) *Plan {
		plan, err := planOf(t, fmt.Sprintf("target: {apiVersion: v1, kind: %s, namespaces: [%s]}, effect: {labels: {%s}}", kind, namespaces, labels))
		require.NoError(t, err)
		return plan
	}
	earlier := *spec("Pod", "a, b", "k: v").Scope()
	assert.True(t, spec("Pod", "", "k: w, l: v").Covers(earlier))
	assert.True(t, spec("Pod", "c, b, a", "k: v").Covers(earlier))
	assert.False(t, spec("Pod", "a", "k: v").Covers(earlier))
	assert.False(t, spec("Pod", "a, b", "l: v").Covers(earlier))
	assert.False(t, spec("Secret", "a, b", "k: v").Covers(earlier))
	assert.False(t, spec("Pod", "a", "k: v").Covers(*spec("Pod", "", "k: v").Scope()))
}
