//go:build e2e

package e2e

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestConfigMapEditsReachTheRunningOperator(t *testing.T) {
	s := newExclusiveSandbox(t)
	leader := s.waitLeader()

	s.setSettings("watchers: {tty: {intervall: 1s}}")
	s.waitMetric(leader, "holdfast_settings_valid 0")
	assert.Contains(t, s.kubectl("-n", operatorNamespace, "logs", leader.Name), "intervall")

	s.setSettings("watchers: {tty: {interval: 3s}}")
	s.waitMetric(leader, "holdfast_settings_valid 1")
	s.waitLogged(leader, "watchers.tty.interval from 2s to 3s")
}

func (s *sandbox) waitLogged(operator *corev1.Pod, text string) {
	s.t.Helper()
	s.eventually(operator.Name+" logs "+text, func(c *assert.CollectT) {
		logs, err := target.kubectl(s.t.Context(), "-n", operatorNamespace, "logs", operator.Name)
		require.NoError(c, err)
		require.Contains(c, logs, text)
	})
}

// setSettings replaces the operator's settings until the test ends. The kubelet delivers them some seconds later.
func (s *sandbox) setSettings(settings string) {
	s.t.Helper()
	require.True(s.t, s.exclusive, "settings affect every test, so this one needs newExclusiveSandbox")
	var config corev1.ConfigMap
	require.NoError(s.t, target.Get(s.t.Context(), client.ObjectKey{Namespace: operatorNamespace, Name: "holdfast-config"}, &config))
	write := func(ctx context.Context, text string) error {
		patch := client.MergeFrom(config.DeepCopy())
		config.Data["config.yaml"] = text
		if err := target.Patch(ctx, &config, patch); err != nil {
			return err
		}
		// Any change to a pod makes the kubelet refresh its volumes without waiting for its next periodic sync.
		_, err := target.kubectl(ctx, "-n", operatorNamespace, "annotate", "pods", "--selector", nameLabel+"="+operatorName,
			"--overwrite", "e2e.holdfast.dev/settings="+config.ResourceVersion)
		return err
	}
	previous := config.Data["config.yaml"]
	s.cleanup(func(ctx context.Context) error { return write(ctx, previous) })
	require.NoError(s.t, write(s.t.Context(), settings))
}
