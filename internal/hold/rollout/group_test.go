package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/rollout"
)

func planOf(words string, annotations map[string]string) rollout.Plan {
	set, pods := build(words, 0)
	set.Annotations = annotations
	return rollout.Next(set, pods, held, now)
}

// step returns the pod to evict, or else the first thing that is waited for.
func step(plan rollout.Plan) string {
	switch {
	case plan.Evict != nil:
		return plan.Evict.Name
	case plan.Done:
		return "done"
	}
	return plan.Waits[0].Message
}

func TestMaxUnavailable(t *testing.T) {
	for _, c := range [][3]string{
		{"2", "old old old -", "db-2"},
		{"2", "old old new,unready -", "updated pod db-2 is not ready"},
		{"50%", "old old old,terminating new", "db-1"},
		{"49%", "old old old,terminating new", "pod db-2 is terminating"},
		{"1%", "old old", "db-1"},
		{"2", "old old,unready,held old", "db-2"},
		{"2", "old old,unready,held new,fresh", "pod db-1 is held: in use"},
		{"2", "new new,unready", "updated pod db-1 is not ready"},
		{"2", "new new", "done"},
		{"0", "old old -", "pod db-2 does not exist yet"},
		{"two", "old old -", "pod db-2 does not exist yet"},
	} {
		plan := planOf(c[1], map[string]string{hold.AnnotationRolloutMaxUnavailable: c[0]})
		assert.Equal(t, c[2], step(plan), c)
		assert.Equal(t, c[0] == "0" || c[0] == "two", len(plan.Options.Problems) == 1, c)
	}
}

func TestAPauseStopsEvictionsEvenIfItIsMisspelt(t *testing.T) {
	for value, want := range map[string]string{"true": "paused", "yes": "paused", "false": "db-0"} {
		assert.Contains(t, step(planOf("old,unready", map[string]string{hold.AnnotationRolloutPaused: value})), want)
	}
	assert.True(t, planOf("new", map[string]string{hold.AnnotationRolloutPaused: "true"}).Done)
}

func TestOneSetOfAGroupRollsAtATime(t *testing.T) {
	for name, c := range map[string]struct {
		a, b    string
		aPaused bool
		goes    string
	}{
		"by name":                              {a: "old old", b: "old old", goes: "a"},
		"the one that has begun":               {a: "old old", b: "old new", goes: "b"},
		"the next after the last":              {a: "new new", b: "old old", goes: "b"},
		"not before the last pod is ready":     {a: "new,unready new", b: "old old"},
		"not while a held pod is left":         {a: "old,held new", b: "old old"},
		"a broken set is repaired first":       {a: "old new", b: "old old,unready", goes: "b"},
		"two broken sets do not wait for each": {a: "old old,unready", b: "old old,unready", goes: "a"},
		"a paused set gives up its turn":       {a: "old new", aPaused: true, b: "old old", goes: "b"},
		"unless it has a pod down":             {a: "old new,unready", aPaused: true, b: "old old"},
	} {
		a, b := planOf(c.a, nil), planOf(c.b, nil)
		if c.aPaused {
			a = planOf(c.a, map[string]string{hold.AnnotationRolloutPaused: "true"})
		}
		assert.Equal(t, c.goes == "a", a.InGroup("a", map[string]rollout.Plan{"b": b}).Evict != nil, name)
		assert.Equal(t, c.goes == "b", b.InGroup("b", map[string]rollout.Plan{"a": a}).Evict != nil, name)
	}
}
