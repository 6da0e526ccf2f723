package heartbeats

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
)

// This test comes first so that the controller manager has reconnected by the time that others need it.
func TestAnAPIOutageLosesNoLiveObject(t *testing.T) {
	const window, failures = 4 * time.Second, "holdfast_watcher_poll_errors_total"
	f := newFleet(t)
	f.add(stamp(lastSynced), "a", "b", "c", "dead")
	f.beat(lastSynced, "a", "b", "c")
	stop := f.beat(lastSynced, "dead")
	p := f.policy(byField(".status.lastSynced"), timing("3s", "1s"))
	f.awaitStatus(p, "all to be healthy", func(s status) bool { return s.Healthy == 4 })

	before := scannerMetric(t, failures)
	var restarted time.Time
	whileAPIServerIsDown(t, func() {
		stop()
		stopped := time.Now()
		f.Eventually("scans to fail for longer than staleAfter and the grace period", func() bool {
			return scannerMetric(t, failures) >= before+2 && time.Since(stopped) > window
		})
		restarted = time.Now()
	})
	f.awaitKind()
	f.await("a b c")
	gone := time.Now()
	f.awaitStatus(p, "observation to have begun afresh", func(s status) bool {
		return s.Healthy == 3 && s.ObservedSince != nil && s.ObservedSince.After(restarted.Add(-time.Second))
	})
	assert.Greater(t, gone.Sub(p.Status.ObservedSince.Time), window)
}

// One restart serves four fleets, since a restart cannot be run in parallel.
func TestARestartForgetsNothingAndTrustsNothing(t *testing.T) {
	limited, forged, edited, relabelled := newFleet(t), newFleet(t), newFleet(t), newFleet(t)
	limited.add(down, "a", "b", "c")
	limited.set(`{"metadata": {"finalizers": ["example.com/slow"]}}`, "a", "b", "c")
	limit := limited.policy(noBreaker, func(s *spec) { s.MaxConcurrent = 2 })
	forged.add(up, "a", "b", "c")
	window := forged.policy(timing("3s", "2s"))
	edited.add(down, "a")
	edit := edited.policy(reportOnly)
	relabelled.add(down, "a")
	relabelled.set(`{"metadata": {"labels": {"pool": "x"}}}`, "a")
	relabelled.policy(reportOnly, func(s *spec) { s.Target.Selector.MatchLabels = map[string]string{"pool": "x"} })

	edited.await("a*")
	relabelled.await("a*")
	limited.Eventually("two deletions", func() bool { return strings.Count(limited.state(), "!") == 2 })
	limited.AwaitEvent(limit.Name, "MaxConcurrent", "")
	before := limited.state()

	var restarted time.Time
	whileOperatorIsDown(t, func() {
		forged.set(down, "c")
		forged.set(annotation(heartbeat.AnnotationMark, `{"policy": "`+window.Name+`", "since": "2001-01-01T00:00:00Z"}`), "b", "c")
		edited.Patch(edit, `{"spec": {"target": {"apiVersion": "example.net/v1", "kind": "Other"}}}`)
		relabelled.set(`{"metadata": {"labels": null}}`, "a")
		restarted = time.Now()
	})
	forged.await("a b")
	assert.Greater(t, time.Since(restarted), 5*time.Second, "an old mark must not shorten the window")
	edited.await("a")
	relabelled.await("a")

	assert.Equal(t, before, limited.state())
	limited.awaitStatus(limit, "the count in flight", func(s status) bool { return s.Deleting == 2 })
	limited.set(`{"metadata": {"finalizers": null}}`, "a", "b", "c")
	limited.await("")
}

func TestTheFeatureSwitchClearsMarksAndFinalizers(t *testing.T) {
	f := newFleet(t)
	f.add(down, "a")
	p := f.policy(reportOnly)
	f.await("a*")
	t.Cleanup(func() { require.NoError(t, operator.WriteSettings(fastScans)) })
	require.NoError(t, operator.WriteSettings(fastScans+"features: {heartbeats: false}\n"))
	f.awaitReason(p, "Disabled")
	assert.Equal(t, "a", f.state())
	var now policy
	require.True(t, f.Get(p.Name, &now))
	assert.Empty(t, now.Finalizers)

	require.NoError(t, operator.WriteSettings(fastScans))
	f.await("a*")
}

func TestHoldsWorkWithoutTheCRDAndPoliciesOnceItArrives(t *testing.T) {
	f := newFleet(t)
	f.Kubectl("delete", "hbp", "--all")
	whileOperatorIsDown(t, func() { f.Kubectl("delete", "crd", "heartbeatpolicies.holdfast.dev") })
	f.heldPod("dev")
	binary, err := binaries.Build(t.Context(), "holdfast")
	require.NoError(t, err)
	out, err := exec.CommandContext(t.Context(), binary, "status", "--kubeconfig", cluster.Kubeconfig, "-n", f.Namespace).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, `^NAME .*\ndev +Held`, string(out))

	f.Kubectl("apply", "--server-side", "-f", "../../../config/crd/holdfast.dev_heartbeatpolicies.yaml")
	f.Eventually("the CRD to be served", func() bool { return f.API.Create(t.Context(), f.draft(), client.DryRunAll) == nil })
	// The operator takes seconds to notice the CRD, and other tests can set themselves up meanwhile.
	t.Parallel()
	f.awaitReason(f.policy(), "Observing")
}
