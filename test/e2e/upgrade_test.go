//go:build e2e

package e2e

import (
	"context"
	"errors"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// TestUpgradeFromTheRelease replaces the shared install with the latest release, puts that to use, and
// applies today's manifests over it.
func TestUpgradeFromTheRelease(t *testing.T) {
	if target.releaseImage == "" {
		t.Skip("set E2E_RELEASE_IMAGE to an image of the commit that RELEASE names in test/rig/cluster/env.sh")
	}
	s := newExclusiveSandbox(t)
	// A user's pods keep their sidecars through an upgrade of the operator.
	for _, name := range []string{"sidecar", "latecomer"} {
		pod := s.newPod(name)
		pod.Spec.Containers[1].Image = target.releaseImage
		s.create(pod)
	}
	s.create(s.under(nodeTracker).newPod("node"), s.under(nodeTracker).newPod("mixed"))
	config := s.installRelease()
	s.requireInstallRuns(target.releaseImage)
	checkResources := s.storeResources(config)
	checkSnapshot := s.storeSnapshot(config)
	checkHolds := s.holdThroughDrain(s.waitReady("sidecar"), s.waitReady("node"))
	s.holdUnderTracker(s.waitReady("mixed"), target.image)

	require.NoError(t, target.apply(t.Context()))
	require.NoError(t, target.waitSettled(t.Context()))
	s.requireInstallRuns(target.image)
	s.holdUnderTracker(s.waitReady("mixed"), target.releaseImage)
	s.useNodeTracker(target.image)

	// A new hold shows that today's operator leads, and that it can probe and warn through the released sidecar.
	latecomer := s.waitReady("latecomer")
	shell := s.login(latecomer)
	s.waitHeld(latecomer)
	s.waitWebhookRefuses(latecomer)
	s.requireRefusal(s.evict(latecomer))
	shell.expect(warningMark, 1)

	checkHolds()
	checkSnapshot()
	checkResources()
}

// holdUnderTracker shows that the operator and a node tracker of the other version work together.
func (s *sandbox) holdUnderTracker(pod *corev1.Pod, image string) {
	s.t.Helper()
	s.useNodeTracker(image)
	shell := s.login(pod)
	s.waitHeld(pod)
	shell.logout()
	s.waitFree(pod)
}

func (s *sandbox) useNodeTracker(image string) {
	s.t.Helper()
	s.kubectl("-n", operatorNamespace, "set", "image", trackerWorkload, trackerName+"="+image)
	require.NoError(s.t, target.waitSettled(s.t.Context()))
}

// installRelease removes the shared install, CRDs and certificates included, and applies the release's own
// manifests. It returns the release's config folder. Today's install is back when the test ends.
func (s *sandbox) installRelease() string {
	s.t.Helper()
	checkout := s.t.TempDir()
	out, err := exec.CommandContext(s.t.Context(), filepath.Join(repoRoot, "test", "rig", "cluster", "release.sh"), checkout).CombinedOutput()
	require.NoError(s.t, err, "%s", out)
	config := filepath.Join(checkout, "config")

	s.removeInstall()

	require.NoError(s.t, target.applyKustomization(s.t.Context(), filepath.Join(config, "node-tracker"), target.releaseImage))
	require.NoError(s.t, target.waitSettled(s.t.Context()))
	return config
}

// removeInstall removes the shared install, CRDs and certificates included. It is put back if the test fails.
func (s *sandbox) removeInstall() {
	s.t.Helper()
	require.NoError(s.t, target.checkOperator())
	s.cleanup(func(ctx context.Context) error {
		if !s.t.Failed() {
			return nil
		}
		s.t.Log(target.describeOperator())
		return errors.Join(target.apply(ctx), target.waitSettled(ctx))
	})
	s.holdfast(s.t, "uninstall")
	s.kubectl("-n", operatorNamespace, "delete", installedKinds+",crds", "--selector", ofTheInstall, "--cascade=background", "--wait=false")
	s.eventually("the CRDs are gone", func(c *assert.CollectT) {
		require.Empty(c, s.query(c, "get", "crds", "--selector", ofTheInstall, "-o", "name"))
	})
}

func (s *sandbox) requireInstallRuns(image string) {
	s.t.Helper()
	pods, err := target.podsNamed(s.t.Context(), operatorName, trackerName)
	require.NoError(s.t, err)
	require.NotEmpty(s.t, pods)
	for _, pod := range pods {
		require.Equal(s.t, image, pod.Spec.Containers[0].Image, "pod %s", pod.Name)
	}
}

// holdThroughDrain logs in to each pod and keeps trying to evict it. The function returned checks that no
// hold has lapsed since, and that each ends at logout.
func (s *sandbox) holdThroughDrain(pods ...*corev1.Pod) (check func()) {
	s.t.Helper()
	var checks []func()
	for _, pod := range pods {
		shell := s.login(pod)
		s.waitHeld(pod)
		s.waitWebhookRefuses(pod)
		budget, heldSince := s.budgets(s.t, pod)[0], s.waitCondition(pod, heldCondition).LastTransitionTime
		stop := s.keepEvicting(pod, s.evict)
		drainBegan := s.waitCondition(pod, drainCondition).LastTransitionTime

		checks = append(checks, func() {
			assert.Equal(s.t, []int32{http.StatusTooManyRequests}, stop(), "answers to real evictions of pod %s", pod.Name)
			s.requireUntouched(pod)
			budgets := s.budgets(s.t, pod)
			require.Len(s.t, budgets, 1)
			assert.Equal(s.t, budget.UID, budgets[0].UID, "the budget of pod %s was dropped and made again", pod.Name)
			assert.Equal(s.t, heldSince, s.waitCondition(pod, heldCondition).LastTransitionTime, "the hold on pod %s began again", pod.Name)
			assert.Equal(s.t, drainBegan, s.waitCondition(pod, drainCondition).LastTransitionTime, "the deadline of pod %s moved", pod.Name)
			shell.logout()
		})
	}
	return func() {
		for _, check := range checks {
			check()
		}
		for _, pod := range pods {
			s.waitFree(pod)
			require.NoError(s.t, s.evict(pod))
		}
	}
}
