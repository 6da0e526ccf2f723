//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestSamplesAreHeldDuringLogin(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(repoRoot, "config", "samples")
	files, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	require.NoError(t, err)
	kustomization, err := os.ReadFile(filepath.Join(dir, "kustomization.yaml"))
	require.NoError(t, err)

	for _, file := range files {
		name := filepath.Base(file)
		if name == "kustomization.yaml" {
			continue
		}
		assert.Contains(t, string(kustomization), "- "+name+"\n")
		if name == "devbox.yaml" || name == "jupyter.yaml" {
			continue // Each has a longer test of its own.
		}
		t.Run(name, func(t *testing.T) {
			s := newSandbox(t)
			s.applySample(name)

			var first string
			s.eventually("the sample has a pod", func(c *assert.CollectT) {
				var pods corev1.PodList
				require.NoError(c, s.client.List(t.Context(), &pods))
				require.NotEmpty(c, pods.Items)
				first = pods.Items[0].Name
			})
			pod := s.waitReady(first)

			shell := s.login(pod)
			s.waitHeld(pod)
			s.requireEvictionRefused(pod)
			shell.logout()
			s.waitFree(pod)
			require.NoError(t, s.tryEviction(pod))
		})
	}
}

func TestBusyProbeSampleHoldsWhileItSaysSo(t *testing.T) {
	s := newSandbox(t)
	s.applySample("busy-probe.yaml")
	pod := s.waitReady("runner")
	s.waitFree(pod)

	s.sh(pod, `echo '{"busy": true, "reason": "job 42"}' >/state/next; mv /state/next /state/busy`)
	s.waitHeld(pod)
	err := s.tryEviction(pod)
	s.requireRefusal(err)
	assert.ErrorContains(t, err, "job 42")

	s.sh(pod, `echo '{"busy": false}' >/state/busy`)
	s.waitFree(pod)
	require.NoError(t, s.tryEviction(pod))
}

func (s *sandbox) applySample(name string) {
	s.t.Helper()
	require.NoError(s.t, target.applyText(s.t.Context(), target.withImages(s.readSample(name)), "-n", s.namespace))
}

func (s *sandbox) readSample(name string) string {
	s.t.Helper()
	manifests, err := os.ReadFile(filepath.Join(repoRoot, "config", "samples", name))
	require.NoError(s.t, err)
	return string(manifests)
}
