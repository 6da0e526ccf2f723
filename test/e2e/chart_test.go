//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

const (
	// installedKinds lists every kind in an install except its namespace and CRDs.
	installedKinds = "deployments,daemonsets,services,configmaps,serviceaccounts,resourcequotas,roles,rolebindings,clusterroles,clusterrolebindings," +
		"flowschemas,validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings"
	ofTheInstall = nameLabel + " in (holdfast, holdfast-tracker, holdfast-uninstall)"
)

func TestChartInstallsUpgradesAndUninstalls(t *testing.T) {
	s := newExclusiveSandbox(t)
	_, err := exec.LookPath("helm")
	require.NoError(t, err, "install Helm 4, such as conda-forge's kubernetes-helm")
	files := s.copyDist()
	chart := files.only(t, "holdfast-*.tgz")
	s.create(s.newPod("busy"))

	// The shared install is removed first. Its CRDs stay, as they would for someone moving to the chart.
	require.NoError(t, target.checkOperator())
	s.cleanup(func(ctx context.Context) error {
		_, err := target.helm(ctx, "uninstall", operatorName, "--no-hooks", "--ignore-not-found")
		_, jobErr := target.kubectl(ctx, "-n", operatorNamespace, "delete", "job", "holdfast-uninstall", "--ignore-not-found")
		return errors.Join(err, jobErr, target.apply(ctx), target.waitSettled(ctx))
	})
	// The Deployment goes before the roles, so that the leader is still allowed to release its Lease.
	s.kubectl("-n", operatorNamespace, "delete", operatorWorkload, "--cascade=foreground")
	s.kubectl("-n", operatorNamespace, "delete", installedKinds, "--selector", ofTheInstall, "--cascade=background", "--wait=false")

	s.helm("install", operatorName, chart, "--take-ownership", "--force-conflicts", "--set=replicas=1,wake.enabled=true")
	require.NoError(t, target.waitRolledOut(t.Context(), operatorWorkload))
	pod := s.waitReady("busy")
	s.login(pod)
	s.waitHeld(pod)
	s.waitWebhookRefuses(pod)
	assert.Equal(t, files.image, s.waitLeader().Spec.Containers[0].Image)
	s.signalFromAPod()
	budget, oldLeader := s.budgets(t, pod)[0], s.waitLeader()

	s.helm("upgrade", operatorName, chart, "--reuse-values", "--set=settings.holds.autoscalerHints=true", "--set=features.mirrors=false")
	const hint = "karpenter.sh/do-not-disrupt"
	var live corev1.Pod
	s.eventually("a new leader acts on the new settings", func(c *assert.CollectT) {
		require.NotEqual(c, oldLeader.UID, s.waitLeader().UID)
		require.NoError(c, s.get(pod.Name, &live))
		require.Contains(c, live.Annotations, hint)
	})
	budgets := s.budgets(t, pod)
	require.Len(t, budgets, 1)
	assert.Equal(t, budget.UID, budgets[0].UID, "the hold was dropped and made again")
	s.waitWebhookRefuses(pod)

	s.helm("upgrade", operatorName, chart, "--reuse-values", "--set=hostNetwork=true,ports.webhook=19443,ports.metrics=18443,ports.health=18081")
	require.NoError(t, target.waitRolledOut(t.Context(), operatorWorkload))
	s.eventually("only a replica on the node's network is left", func(c *assert.CollectT) {
		pods, err := target.podsNamed(t.Context(), operatorName)
		require.NoError(c, err)
		require.Len(c, pods, 1)
		require.Equal(c, pods[0].Status.HostIP, pods[0].Status.PodIP)
	})
	s.waitWebhookRefuses(pod)

	require.NoError(t, target.applyText(t.Context(), fmt.Sprintf(
		`{"apiVersion": "holdfast.dev/v1alpha1", "kind": "Machine", "metadata": {"name": "blocker", "namespace": %q}, "spec": {"providerRef": {"name": "absent"}}}`, s.namespace)))
	said, err := target.helm(t.Context(), "uninstall", operatorName)
	require.Error(t, err)
	assert.Contains(t, said, s.namespace+"/blocker may have an instance")
	assert.NotContains(t, s.kubectl("get", "clusterrolebindings,rolebindings,serviceaccounts", "-A", "-o", "name"), "holdfast-uninstall", "the hook's rights outlast it")
	s.requireEvictionRefused(pod)
	s.kubectl("delete", "machines.holdfast.dev", "blocker")

	s.helm("uninstall", operatorName)
	assert.NotContains(t, s.kubectl("get", "nodes", "-o", "yaml"), signalKey, "a Signal's effect outlasts the install")
	assert.Empty(t, s.budgets(t, pod))
	live = corev1.Pod{}
	require.NoError(t, s.get(pod.Name, &live))
	assert.NotContains(t, live.Labels, podUIDLabel)
	assert.NotContains(t, live.Annotations, hint)
	assert.Zero(t, conditionOf(&live, heldCondition))
	assert.NoError(t, s.tryEviction(pod))
	s.eventually("nothing of the install is left", func(c *assert.CollectT) {
		left, err := target.kubectl(t.Context(), "-n", operatorNamespace, "get", installedKinds+",jobs", "--selector", ofTheInstall, "-o", "name")
		require.NoError(c, err)
		require.Empty(c, left)
	})
	assert.NotContains(t, s.kubectl("-n", operatorNamespace, "get", "secrets,leases", "-o", "name"), "/holdfast-ca")
	assert.Empty(t, s.kubectl("get", "crd", "statesnapshots.holdfast.dev", "-o", "jsonpath={.metadata.deletionTimestamp}"))
}

// helm returns all that Helm prints.
func (c *cluster) helm(ctx context.Context, args ...string) (string, error) {
	flags := []string{"--kubeconfig", c.kubeconfig, "--kube-context", c.context, "-n", operatorNamespace, "--timeout", patience.String()}
	out, err := exec.CommandContext(ctx, "helm", append(args, flags...)...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("helm %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

func (s *sandbox) helm(args ...string) {
	s.t.Helper()
	_, err := target.helm(s.t.Context(), args...)
	require.NoError(s.t, err)
}
