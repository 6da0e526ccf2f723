package holds

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

func TestAHoldOutlastsItsTrackerAndOurRestartUntilUnknownTimeout(t *testing.T) {
	withSettings(t, fastPolls+"holds: {unknownTimeout: 16s}")
	s := newSpace(t)
	pod, _ := s.heldPod("dev")
	budget := s.budgets(pod)[0].UID
	require.NoError(t, node.StopTracker(pod))
	s.AwaitEvent("dev", "TrackerUnreachable", "connection refused")
	since := podstatus.Condition(s.pod("dev"), hold.ConditionUnreachable).LastTransitionTime

	crash()
	second := withSettings(t, fastPolls+"holds: {unknownTimeout: 1h}")
	s.throughPolls(second, "the hold stays", func() bool { return len(s.budgets(pod)) == 1 && s.budgets(pod)[0].UID == budget })
	assert.Equal(t, since, podstatus.Condition(s.pod("dev"), hold.ConditionUnreachable).LastTransitionTime, "the clock was not reset")

	reload(t, fastPolls+"holds: {unknownTimeout: 3s}")
	s.awaitFree(pod)
	s.AwaitEvent("dev", "Released", "unknownTimeout")

	require.NoError(t, node.StartTracker(t.Context(), pod))
	s.awaitHeld(pod)
	assert.Nil(t, podstatus.Condition(s.pod("dev"), hold.ConditionUnreachable))
}

func TestWhatChangedWhileWeWereDownIsCaughtUp(t *testing.T) {
	withSettings(t, fastPolls)
	s := newSpace(t)
	left, session := s.heldPod("left")
	optedOut, _ := s.heldPod("opted-out")
	copied, _ := s.heldPod("copied")
	crash()

	session.Logout()
	s.Patch(optedOut, `{"metadata": {"labels": {"holdfast.dev/protect": null}}}`)
	arrived := s.runSet(protectedSet("db", 1))[0]
	s.login(arrived)
	clone := protectedPod("clone")
	clone.Labels[hold.LabelPodUID] = string(copied.UID)
	s.Create(clone)
	s.Eventually("the budget to count the clone", func() bool { return s.budgets(copied)[0].Status.DisruptionsAllowed == 1 })

	withSettings(t, fastPolls)
	s.awaitFree(left)
	s.awaitNoTrace(optedOut)
	s.awaitHeld(arrived)
	s.assertBudgetRefuses(copied, 1)
}

func TestOnlyTheLeaderPollsAndHandingOverDropsNoHold(t *testing.T) {
	ownOperator(t)
	options := operatorproc.Options{Settings: fastPolls, LeaderElect: true}
	leader := startOperator(t, options)
	s := newSpace(t)
	pod, session := s.heldPod("dev")
	budget := s.budgets(pod)[0].UID
	standby := startOperator(t, options)
	s.throughPolls(leader, "the standby polls nothing", func() bool { return len(s.metric(standby, "holdfast_watcher_targets")) == 0 })

	holder := func() string {
		var lease coordinationv1.Lease
		require.NoError(t, api.Get(t.Context(), types.NamespacedName{Namespace: operatorproc.Namespace, Name: "holdfast"}, &lease))
		return *lease.Spec.HolderIdentity
	}
	before := holder()
	require.NoError(t, leader.Stop())
	assert.NotEqual(t, before, holder(), "a graceful stop gives the lease up")
	s.throughPolls(standby, "the same budget stays", func() bool { return len(s.budgets(pod)) == 1 && s.budgets(pod)[0].UID == budget })

	session.Logout()
	s.awaitFree(pod)
	require.NoError(t, standby.Stop()) // If it were killed, the next leader would have to wait for its lease to expire.
}

func TestSettingsApplyLiveAndABadEditKeepsTheLastGoodOnes(t *testing.T) {
	ownOperator(t)
	op := withSettings(t, rarePolls)
	s := newSpace(t)
	s.Create(protectedPod("dev"))
	pod := s.readyPod("dev")
	s.Eventually("the first poll", func() bool { return s.metric(op, "holdfast_watcher_targets", `state="absent"`).Sum() > 0 })
	session := s.login(pod)

	reload(t, fastPolls)
	assert.Equal(t, 1.0, s.metric(op, "holdfast_settings_reloads_total", `result="applied"`).Sum())
	s.awaitHeld(pod)

	require.NoError(t, op.WriteSettings("watchers: {tty: {intervall: 1h}}"))
	s.Eventually("the complaint", func() bool { return strings.Contains(op.Logs(), "watchers.tty.intervall") })
	assert.Zero(t, s.metric(op, "holdfast_settings_valid").Sum())
	session.Logout()
	s.awaitFree(pod)
}

func TestTargetsAreNotServedWithInsecureMetrics(t *testing.T) {
	op := withSettings(t, fastPolls)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, op.MetricsURL+"/debug/watchers", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, http.StatusNotFound, response.StatusCode)
}

func TestSwitchingFeaturesOffCleansUp(t *testing.T) {
	op := withSettings(t, fastPolls)
	s := newSpace(t)
	pod, _ := s.heldPod("dev")
	set := protectedSet("db", 1)
	member := s.runSet(set)[0]

	reload(t, fastPolls+"features: {holds: false, rollouts: false}")
	s.awaitNoTrace(pod)
	s.setImage(set, "app:2")
	s.throughPolls(op, "nothing is rolled", func() bool { return s.intact(member) })

	reload(t, fastPolls)
	s.awaitHeld(pod)
	s.awaitRolledOut(set)
}

func TestAFrozenTrackerDelaysNoOtherPod(t *testing.T) {
	op := withSettings(t, "watchers: {tty: {interval: 200ms, timeout: 1m, concurrency: 2}}")
	s := newSpace(t)
	const timedOut = "no answer within"
	before := strings.Count(op.Logs(), timedOut)
	s.Create(protectedPod("frozen"))
	require.NoError(t, node.FreezeTracker(s.readyPod("frozen")))
	s.throughPolls(op, "sweeps go on", func() bool { return true })
	s.heldPod("dev")
	assert.Equal(t, before, strings.Count(op.Logs(), timedOut), "the hold came while the frozen probe was still waiting")
}

func TestTheOperatorStopsCleanlyWhileItsFeaturesStart(t *testing.T) {
	ownOperator(t)
	for i := range 4 {
		op := startOperator(t, operatorproc.Options{Settings: fastPolls})
		time.Sleep(time.Duration(i) * 50 * time.Millisecond) // Spreads the signal over the start.
		require.NoError(t, op.Stop())
	}
}

func TestProfilesAreServedOnlyOnRequest(t *testing.T) {
	const started = `"name":"pprof"`
	ownOperator(t)
	plain := startOperator(t, operatorproc.Options{})
	require.NoError(t, plain.Stop())
	assert.NotContains(t, plain.Logs(), started)

	address, err := loopback.Reserve()
	require.NoError(t, err)
	defer address.Release()
	free, err := address.FreePorts(1)
	require.NoError(t, err)
	op := startOperator(t, operatorproc.Options{Args: []string{"--pprof-bind-address", free[0]}})
	assert.Contains(t, op.Logs(), started)
	for base, want := range map[string]int{"http://" + free[0]: http.StatusOK, op.MetricsURL: http.StatusNotFound, op.HealthURL: http.StatusNotFound} {
		response, err := http.Get(base + "/debug/pprof/heap")
		require.NoError(t, err)
		response.Body.Close()
		assert.Equal(t, want, response.StatusCode, base)
	}
}
