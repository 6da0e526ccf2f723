package hold_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

type change func(*hold.Facts)

func facts(changes ...change) hold.Facts {
	f := hold.Facts{Pod: &corev1.Pod{}, Options: hold.Options{Holds: settings.Default().Holds}, Now: now}
	for _, change := range changes {
		change(&f)
	}
	return f
}

func inUse(f *hold.Facts) {
	f.Seen = hold.Observation{State: watchers.Present, Last: watchers.Present, Since: now,
		Value: []watchers.Session{{User: "app", Command: "bash", Terminal: "pts/0"}}}
}

func idle(f *hold.Facts) {
	f.Seen = hold.Observation{State: watchers.Absent, Last: watchers.Absent, Since: now}
}

func failing(d time.Duration) change {
	return func(f *hold.Facts) { f.Seen.State, f.Seen.Since = watchers.Unknown, now.Add(-d) }
}

func recorded(kind corev1.PodConditionType, age time.Duration) change {
	return func(f *hold.Facts) {
		f.Pod.Status.Conditions = append(f.Pod.Status.Conditions,
			corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-age))})
	}
}

func visited(age time.Duration, tty bool) change {
	return func(f *hold.Facts) {
		f.Pod.Annotations = text{hold.AnnotationVisits: visitsJSON(hold.Visit{User: "ops", TTY: tty, At: now.Add(-age)})}
	}
}

func signalled(f *hold.Facts) {
	f.Options.Signals = hold.SignalHold{Names: []string{"freeze"}, Since: now.Add(-time.Hour)}
}

func TestDecide(t *testing.T) {
	wasHeld := recorded(hold.ConditionHeld, time.Hour)
	for name, c := range map[string]struct {
		facts        hold.Facts
		held, unsure bool
		reason       string
		expiresIn    time.Duration
	}{
		"a terminal holds":           {facts: facts(inUse), held: true, reason: hold.ReasonInUse},
		"logout releases":            {facts: facts(idle, wasHeld), reason: hold.ReasonIdle},
		"a Signal holds an idle pod": {facts: facts(idle, signalled), held: true, reason: hold.ReasonSignal},
		"a Signal needs no probe":    {facts: facts(signalled), held: true, reason: hold.ReasonSignal},
		"work comes before a Signal": {facts: facts(inUse, signalled), held: true, reason: hold.ReasonInUse},
		"release overrides a Signal": {
			facts: facts(signalled, func(f *hold.Facts) { f.Options.Released = "asked" }), reason: hold.ReasonReleased},
		"release overrides a terminal": {
			facts: facts(inUse, func(f *hold.Facts) { f.Options.Released = "asked" }), reason: hold.ReasonReleased},
		"release needs no probe": {
			facts: facts(wasHeld, func(f *hold.Facts) { f.Options.Released = "asked" }), reason: hold.ReasonReleased},
		"a deleted pod is not held": {
			facts: facts(inUse, func(f *hold.Facts) { f.Pod.DeletionTimestamp = &metav1.Time{} }), reason: hold.ReasonPodEnding},
		"a finished pod is not held": {
			facts: facts(inUse, func(f *hold.Facts) { f.Pod.Status.Phase = corev1.PodFailed }), reason: hold.ReasonPodEnding},
		"a restart keeps a recorded hold": {facts: facts(wasHeld), held: true, unsure: true, reason: hold.ReasonUnknown},
		"a restart keeps a hold that only a budget shows": {
			facts: facts(func(f *hold.Facts) { f.HasBudget = true }), held: true, unsure: true, reason: hold.ReasonUnknown},
		"unreachable keeps a hold": {
			facts: facts(inUse, failing(9*time.Minute)), held: true, unsure: true, reason: hold.ReasonUnknown, expiresIn: time.Minute},
		"unreachable starts no hold": {
			facts: facts(idle, failing(time.Minute)), unsure: true, reason: hold.ReasonUnknown, expiresIn: 9 * time.Minute},
		"unknownTimeout ends a hold": {facts: facts(inUse, wasHeld, failing(10*time.Minute)), reason: hold.ReasonUnknownTimeout},
		"a restart does not reset unknownTimeout": {
			facts: facts(wasHeld, recorded(hold.ConditionUnreachable, 8*time.Minute), failing(time.Second)),
			held:  true, unsure: true, reason: hold.ReasonUnknown, expiresIn: 2 * time.Minute},
		"one failure after our own long outage ends nothing": {
			facts: facts(wasHeld, recorded(hold.ConditionUnreachable, 24*time.Hour), failing(time.Second)),
			held:  true, unsure: true, reason: hold.ReasonUnknown, expiresIn: 9 * time.Second},
		"a login that we cannot see holds": {
			facts: facts(idle, failing(time.Minute), visited(time.Second, true)),
			held:  true, unsure: true, reason: hold.ReasonUnknown, expiresIn: 9 * time.Minute},
		"an exec with no terminal does not": {
			facts: facts(idle, failing(time.Minute), visited(time.Second, false)), unsure: true, reason: hold.ReasonUnknown, expiresIn: 9 * time.Minute},
		"nor does a login that we saw end": {
			facts: facts(idle, failing(time.Minute), visited(time.Hour, true)), unsure: true, reason: hold.ReasonUnknown, expiresIn: 9 * time.Minute},
		"nor one after unknownTimeout, on a replica that has only just probed": {
			facts:  facts(recorded(hold.ConditionUnreachable, time.Hour), failing(0), visited(time.Second, true)),
			unsure: true, reason: hold.ReasonUnknown, expiresIn: 10 * time.Second},
		"a drain sets an end": {
			facts: facts(inUse, recorded(hold.ConditionDrain, 59*time.Minute)), held: true, reason: hold.ReasonInUse, expiresIn: time.Minute},
		"the deadline ends a hold":    {facts: facts(inUse, recorded(hold.ConditionDrain, time.Hour)), reason: hold.ReasonDeadline},
		"the deadline needs no probe": {facts: facts(wasHeld, recorded(hold.ConditionDrain, time.Hour)), reason: hold.ReasonDeadline},
		"the earlier of two limits": {
			facts: facts(inUse, failing(8*time.Minute), recorded(hold.ConditionDrain, time.Minute)),
			held:  true, unsure: true, reason: hold.ReasonUnknown, expiresIn: 2 * time.Minute},
		"an answer since then outdates the record": {
			facts: facts(inUse, recorded(hold.ConditionUnreachable, time.Hour), failing(time.Minute)),
			held:  true, unsure: true, reason: hold.ReasonUnknown, expiresIn: 9 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			v := hold.Decide(c.facts)
			assert.Equal(t, c.held, v.Held, "held")
			assert.Equal(t, c.unsure, v.Unsure, "unsure")
			assert.Equal(t, c.reason, v.Reason)
			assert.NotEmpty(t, v.Message)
			if c.expiresIn == 0 {
				assert.Zero(t, v.Expires)
			} else {
				assert.Equal(t, c.expiresIn, v.Expires.Sub(now))
			}
		})
	}
}
