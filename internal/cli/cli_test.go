package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

var (
	noon     = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	defaults = podview.New(settings.Default())
)

func testPod(edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: "dev", UID: "u", Annotations: map[string]string{},
			Labels: map[string]string{hold.LabelProtect: "true", hold.LabelPodUID: "u"},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

func annotated(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Annotations[key] = value }
}

func condition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: status, Reason: reason})
	}
}

var (
	held        = condition(hold.ConditionHeld, corev1.ConditionTrue, hold.ReasonInUse)
	unreachable = condition(hold.ConditionUnreachable, corev1.ConditionTrue, "")
	released    = annotated(hold.AnnotationRelease, "true")
)

func optedOut(pod *corev1.Pod) { pod.Labels = nil }
func pending(pod *corev1.Pod)  { pod.Status.Phase = corev1.PodPending }
func unready(pod *corev1.Pod)  { pod.Status.Conditions[0].Status = corev1.ConditionFalse }

func drainedSince(clock string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Annotations[hold.AnnotationReport] = `{"drainDeadline":"1h","maxDrainDeadline":"4h","drain":{"since":"2030-01-01T` + clock + `:00Z"}}`
		recorded(hold.ConditionDrain, "", "", at(clock))(pod)
	}
}

// at is a time on the day of noon.
func at(clock string) time.Time {
	t, _ := time.Parse(time.DateTime, "2030-01-01 "+clock+":00")
	return t
}

// recorded adds a true condition with both its times at t.
func recorded(kind corev1.PodConditionType, reason, message string, t time.Time) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(t), LastProbeTime: metav1.NewTime(t),
		})
	}
}

func heldByHand(until time.Time) func(*corev1.Pod) {
	return recorded(hold.ConditionManual, hold.ReasonManual, "asked for until "+hold.Timestamp(until), until)
}

func refused(cause hold.Cause, by string) func(*corev1.Pod) {
	return recorded(hold.ConditionDelete, string(cause), by, at("11:30"))
}

func TestArguments(t *testing.T) {
	for args, want := range map[string]string{
		"pod/a": "pod/a", "po a b a": "pod/a pod/b", "a": "pod/a", "Pods": "pod/", "no/a pod/b": "node/a pod/b", "pod pod": "pod/pod",
		"pod pod/a": `the kind is given twice: write "pod/a" alone`,
		"svc/a":     `this command does not take the kind "svc": use pod or node`,
		"pod/":      `"" is not a valid pod name`,
		"a,b=c":     `"a,b=c" is not a valid pod name`,
	} {
		refs, err := kindSet{podKind, nodeKind}.parse(strings.Fields(args))
		var got []string
		for _, r := range refs {
			got = append(got, fmt.Sprintf("%s/%s", r.kind, r.name))
		}
		if err != nil {
			got = []string{err.Error()}
		}
		assert.Equal(t, want, strings.Join(got, " "), args)
	}
	_, err := kindSet{podKind}.parse([]string{"node", "a"})
	assert.ErrorContains(t, err, "does not take the kind", "release node a must not release two pods")
	for _, word := range strings.Fields("deploy deployment Deployments deploy.apps deployments.v1.apps") {
		assert.Same(t, deploymentKind, rolloutKinds.find(word), word)
	}
	assert.Nil(t, kinds.find("statefulsets.apps.kruise.io"))
}

func TestStateColumn(t *testing.T) {
	for want, pod := range map[string]*corev1.Pod{
		"Idle":         testPod(),
		"Held":         testPod(held, released), // Until the operator acts.
		"Released":     testPod(released),
		"Unknown":      testPod(unreachable),
		"Unknown,Held": testPod(held, unreachable),
		"Expired":      testPod(condition(hold.ConditionHeld, corev1.ConditionFalse, hold.ReasonDeadline)),
		"Idle,Open":    testPod(annotated(hold.AnnotationReport, `{"idleTerminals": [{"kind": "terminal"}]}`)),
		"Pending":      testPod(pending),
		"Ending":       testPod(held, func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }),
		"NotEnrolled":  testPod(func(p *corev1.Pod) { p.UID = "a copy" }),
		"NotOptedIn":   testPod(optedOut),
	} {
		assert.Equal(t, want, podCells(defaults.View(pod), noon)[0])
	}
}

func TestExtend(t *testing.T) {
	for name, c := range map[string]struct {
		pod           *corev1.Pod
		by            time.Duration
		written, says string
	}{
		"no drain":       {testPod(), time.Hour, "2h", "no drain is waiting"},
		"an orphan":      {testPod(annotated(hold.Prefix+"inherited", `{"holdfast.dev/drain-deadline": "5h"}`)), time.Hour, "6h", "up to 6h"},
		"a drain":        {testPod(drainedSince("11:30")), time.Hour, "2h", "until 2030-01-01T13:30:00Z"},
		"report lags":    {testPod(drainedSince("11:30"), annotated(hold.AnnotationDrainDeadline, "3h")), time.Hour, "4h", "T15:30"},
		"too much":       {testPod(drainedSince("11:30")), 4 * time.Hour, "", "--by 3h"},
		"no overflow":    {testPod(), 1<<63 - 1, "", "--by 23h"},
		"at the maximum": {testPod(annotated(hold.AnnotationDrainDeadline, "9d")), time.Hour, "", "already has the maximum of 1d"},
		"long past":      {testPod(drainedSince("10:00")), time.Minute, "", "passed 60m ago"},
		"released":       {testPod(released), time.Hour, "", "--undo"},
		"a rollout":      {testPod(refused(hold.CauseRollout, "deployment/web")), time.Hour, "2h", "the rollout of deployment/web waits until 2030-01-01T13:30:00Z"},
		"a delete":       {testPod(refused(hold.CauseDelete, "ann")), time.Hour, "2h", "a delete by ann is refused until"},
		"from inside":    {testPod(drainedSince("11:30"), recorded(hold.ConditionExtended, "", "30m", noon)), time.Hour, "2h", "T14:00"},
		"less room":      {testPod(drainedSince("11:30"), recorded(hold.ConditionExtended, "", "2h30m", noon)), time.Hour, "", "--by 30m"},
		"past by hand":   {testPod(drainedSince("11:30"), heldByHand(at("14:00"))), time.Hour, "3h30m", "T15:00"},
		"a Machine":      {testPod(drainedSince("11:30"), recorded(hold.ConditionRemoval, "", "", at("12:10"))), time.Hour, "", "removes it at 2030-01-01T12:10:00Z"},
		"not opted in":   {testPod(optedOut), time.Hour, "", "not opted in"},
	} {
		outcome, err := extend(c.pod, defaults, c.by, noon)
		if c.written == "" {
			assert.ErrorContains(t, err, c.says, name)
			continue
		}
		assert.Contains(t, outcome, c.says, name)
		assert.Equal(t, c.written, c.pod.Annotations[hold.AnnotationDrainDeadline], name)
	}
}

func TestBlockersFollowTheEvictionAPI(t *testing.T) {
	type budgets = []policyv1.PodDisruptionBudget
	team := func(allowed, healthy int32) policyv1.PodDisruptionBudget {
		return policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "b"},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed, CurrentHealthy: healthy, DesiredHealthy: 1},
		}
	}
	ours := *hold.Budget(testPod(), 0)
	for name, c := range map[string]struct {
		pod     *corev1.Pod
		budgets budgets
		want    []string
	}{
		"room in the budget":      {testPod(), budgets{team(1, 2)}, nil},
		"hold":                    {testPod(held), budgets{ours, team(1, 2)}, []string{blockedByHold}},
		"hold and budget":         {testPod(held), budgets{ours, team(0, 1)}, []string{blockedByHold, blockedByBudget}},
		"overlap":                 {testPod(optedOut), budgets{team(1, 2), team(1, 2)}, []string{blockedByOverlap}},
		"leftover":                {testPod(), budgets{ours}, []string{blockedByLeftover}},
		"pending":                 {testPod(pending), budgets{team(0, 0)}, nil},
		"unready, others healthy": {testPod(unready), budgets{team(0, 1)}, nil},
		"unready, none healthy":   {testPod(unready), budgets{team(0, 0)}, []string{blockedByBudget}},
	} {
		var got []string
		for _, b := range blockersOf(c.pod, defaults.View(c.pod), enforcement{budgets: c.budgets}) {
			got = append(got, b.Reason)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestDrainSkipsWhatKubectlSkips(t *testing.T) {
	assert.True(t, drained(testPod()))
	assert.False(t, drained(testPod(annotated(corev1.MirrorPodAnnotationKey, ""))))
	assert.False(t, drained(testPod(func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed })))
	assert.False(t, drained(testPod(func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
	})))
}

func TestEachKindGetsItsOwnTable(t *testing.T) {
	other := &kind{gvk: corev1.SchemeGroupVersion.WithKind("Other"), clusterScoped: true, columns: []string{"STATE"}}
	cells := func(time.Time) []string { return []string{"A", "", "", "", ""} }
	before := []entry{{podKind, row{"team", "same", 1, cells, nil}}, {podKind, row{"team", "dev", 1, cells, nil}}, {other, row{"", "x", 1, cells, nil}}}
	var out strings.Builder
	p := rowPrinter{out: &out, allNamespaces: true, qualify: true}
	require.NoError(t, p.print(changes(before, []entry{before[0], {podKind, row{"team", "dev", 2, cells, nil}}}), noon))
	assert.Regexp(t, `^NAMESPACE +NAME .*\nteam +pod/dev +A .*\n\nNAME +STATE\nother/x +Gone\n$`, out.String())
}
