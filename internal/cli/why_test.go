package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

func printed(blockers ...blocker) string {
	var out strings.Builder
	(&explanation{Blockers: blockers}).print(&out, noon)
	return out.String()
}

// conditions takes "Type=Status=Reason" words.
func conditions(words string) string {
	var list []string
	for word := range strings.FieldsSeq(words) {
		parts := strings.Split(word, "=")
		list = append(list, fmt.Sprintf(`{"type": %q, "status": %q, "reason": %q, "message": "%[1]s says so", "lastTransitionTime": "2030-01-01T11:00:00Z"}`, parts[0], parts[1], parts[2]))
	}
	return `"conditions": [` + strings.Join(list, ", ") + `]`
}

func TestEachStateOfAMachineGetsItsOwnAdvice(t *testing.T) {
	const (
		deleted = `, "deletionTimestamp": "2030-01-01T11:00:00Z"`
		inSet   = `, "ownerReferences": [{"apiVersion": "holdfast.dev/v1alpha1", "kind": "MachineSet", "name": "pool", "controller": true}]`
	)
	for _, c := range []struct{ meta, provider, phase, conditions, want string }{
		{"", "cloud", "", "", "doctor"},
		{"", "cloud", "Pending", "Ready=False=NoSuchProvider", "status providers"},
		{"", "cloud", "Pending", "Ready=False=NamespaceNotAllowed", "kubectl edit provider/cloud"},
		{"", "cloud", "Pending", "Ready=False=NoCapacity", "why provider/cloud"},
		{"", "cloud", "Pending", "Ready=False=WaitingForAgent Launched=True=Done", "machines.apiServer"},
		{"", "", "Pending", "Ready=False=WaitingForAgent", "machine credential m -n edge"},
		{"", "", "Running", "Ready=False=Unhealthy AgentReady=True=Up", "kubectl describe machine/m -n edge"},
		{"", "", "Running", "Ready=False=Stale MarkedForDeletion=True=Stale", `(?s)since 2030-01-01T11:00:00Z.*holdfast.dev/exempt=true`},
		{"", "cloud", "Failed", "Ready=False=Invalid", "kubectl delete machine/m -n edge"},
		{inSet, "cloud", "Failed", "Ready=False=Invalid", "MachineSet pool replaces it.\n$"},
		{deleted, "cloud", "", "", "doctor"},
		{deleted, "", "", "Released=False=Held AgentDrained=False=Running", `(?s)The agent says Running.*Deadline: 2030-01-01T12:30:00Z \(in 30m\).*terminationGracePeriod`},
		{deleted, "", "", "Released=True=Done NodesDrained=False=Draining AgentDrained=True=Done", `NodesDrained says so\n  Deadline: `},
		{deleted, "cloud", "", "Released=True=Done NodesDrained=True=Done InstanceDeleted=False=Throttled", `(?s)has no deadline.*why provider/cloud`},
		{deleted, "cloud", "", "Released=True=Done NodesDrained=True=Done InstanceDeleted=True=Done NodesDeleted=False=Waiting", "NodesDeleted says so\n$"},
	} {
		var m v1alpha1.Machine
		require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{"metadata": {"namespace": "edge", "name": "m"%s},
			"status": {"phase": %q, "terminationDeadline": "2030-01-01T12:30:00Z", %s}}`, c.meta, c.phase, conditions(c.conditions)), &m))
		if c.provider != "" {
			m.Spec.ProviderRef = &v1alpha1.ProviderReference{Name: c.provider}
		}
		assert.Regexp(t, c.want, printed(machineBlocker(&m, apiclient.Commands{})), c.conditions)
	}
}

func TestHoldOffersAnExtensionOnlyWithinTheMaximum(t *testing.T) {
	report := func(deadline string) func(*corev1.Pod) {
		return annotated(hold.AnnotationReport, `{"idleTimeout":"2h","drainDeadline":"`+deadline+`","maxDrainDeadline":"4h"}`)
	}
	for want, pod := range map[string]*corev1.Pod{
		`(?s)after 2h idle, or 1h after.*--by 30m\n$`: testPod(held, report("1h")),
		`--by 10m\n$`: testPod(held, report("3h50m")),
		`(?s)or 4h after.*release pod/dev -n team --once\n$`:             testPod(held, report("4h")),
		`has waited since 2030-01-01T11:30:00Z`:                          testPod(held, drainedSince("11:30")),
		`The rollout of deployment/web has waited`:                       testPod(held, annotated(hold.AnnotationReport, `{"drain": {"cause": "Rollout", "requestedBy": "deployment/web"}}`)),
		`A delete by ann was first refused`:                              testPod(held, annotated(hold.AnnotationReport, `{"drain": {"cause": "Delete", "requestedBy": "ann"}}`)),
		`comes from a workload, Namespace or Node that you may not read`: testPod(held, heldByHand(noon)),
		`by hand:\n +release pod/dev -n team\n$`: testPod(condition(hold.ConditionHeld, corev1.ConditionTrue, hold.ReasonManual),
			heldByHand(noon), annotated(hold.AnnotationHoldUntil, hold.Timestamp(noon)), report("1h")),
		`the operator has not ended the hold yet`: testPod(held, released),
		`uncordoning the node no longer cancels`:  testPod(held, annotated(hold.AnnotationReport, `{"drain": {"cause": "DrainReturned"}}`)),
		`is held.\n  ann has a terminal open\n  on and off\n`: testPod(annotated(hold.AnnotationReport, `{"sessions": [{"kubernetesUser": "ann"}]}`),
			condition(hold.ConditionHeld, corev1.ConditionTrue, hold.ReasonFlapping), func(p *corev1.Pod) { p.Status.Conditions[1].Message = "on and off" }),
	} {
		assert.Regexp(t, want, printed(holdBlocker(pod, defaults.View(pod), enforcement{})))
	}
}

func TestWithNoLeaderAStandbysWebhookMustBeGotPastToo(t *testing.T) {
	pod := testPod(held)
	f := enforcement{operator: liveness.Verdict{State: liveness.Down, Webhook: liveness.Answered}, unread: true}
	assert.Equal(t, "release pod/dev -n team --once && kubectl delete pdb -l holdfast.dev/pod-uid=u -n team", f.free(pod))
	f.unread = false
	assert.Equal(t, "release pod/dev -n team --once", f.free(pod))
	assert.False(t, f.lapsed(pod))
}

func TestDrainCommandSaysWhatItsFlagsCost(t *testing.T) {
	owned := func(p *corev1.Pod) { p.OwnerReferences = []metav1.OwnerReference{{Controller: new(true)}} }
	scratch := func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	const drain = "kubectl drain n --ignore-daemonsets"
	for want, pod := range map[step]*corev1.Pod{
		{"drain the node", drain}: testPod(owned),
		{"drain the node, losing for good the pods that have no controller", drain + " --force"}: testPod(),
		{"drain the node, erasing emptyDir volumes", drain + " --delete-emptydir-data"}:          testPod(owned, scratch),
	} {
		assert.Equal(t, want, drainStep("n", []corev1.Pod{*pod}, apiclient.Commands{}))
	}
}

func TestEarliestDeletionIsTheLatestOfItsWaits(t *testing.T) {
	for name, c := range map[string]struct{ observed, breakerClosed, notBefore, want time.Duration }{
		"the grace period":       {-time.Hour, -time.Hour, 0, 2 * time.Minute},
		"a new leader":           {time.Minute, -time.Hour, 2 * time.Minute, 6 * time.Minute},
		"a breaker, just closed": {-time.Hour, time.Minute, 0, 4 * time.Minute},
		"a near outage":          {-time.Hour, -time.Hour, 3 * time.Minute, 3 * time.Minute},
	} {
		var p v1alpha1.HeartbeatPolicy
		p.Spec.StaleAfter, p.Spec.DeletionGracePeriod, p.Spec.FirstHeartbeatTimeout = "3m", "2m", "10m"
		p.Status.ObservedSince = &metav1.Time{Time: noon.Add(c.observed)}
		p.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionBreakerOpen, LastTransitionTime: metav1.NewTime(noon.Add(c.breakerClosed))}}
		mark, err := json.Marshal(heartbeat.Mark{Since: noon, NotBefore: noon.Add(c.notBefore)})
		require.NoError(t, err)
		obj := &metav1.ObjectMeta{Annotations: map[string]string{heartbeat.AnnotationMark: string(mark)}}
		assert.Equal(t, noon.Add(c.want), earliestDeletion([]v1alpha1.HeartbeatPolicy{{}, p}, obj), name)
	}
}
