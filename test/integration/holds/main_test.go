// Package holds tests the operator binary, under its own RBAC, against a real API server and
// controller manager, with real trackers and terminals on a simulated node.
//
// Parallel tests share one operator. A test that needs other settings, or kills it, is not parallel.
package holds

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
	"github.com/holdfast-operator/holdfast/test/rig/suite"
)

// fastPolls leaves the probe's deadline long, so that a loaded machine makes no tracker unknown.
const fastPolls = "watchers: {tty: {interval: 200ms, timeout: 5s}}\n"

var (
	cluster  *controlplane.ControlPlane
	node     *simnode.Node
	api      client.WithWatch
	operator *operatorproc.Operator
)

func TestMain(m *testing.M) {
	suite.Main(m, 6, func(ctx context.Context, s *suite.Suite) (err error) {
		if cluster, node, err = s.ClusterWithNode(ctx); err != nil {
			return err
		}
		if api, err = client.NewWithWatch(cluster.Config, client.Options{}); err != nil {
			return err
		}
		return s.Operator(ctx, &operator, cluster, sharedOperator)
	})
}

var sharedOperator = operatorproc.Options{Settings: fastPolls}

// ownOperator stops the shared operator for the rest of the test, which starts its own.
func ownOperator(t *testing.T) {
	t.Helper()
	t.Cleanup(func() {
		started, err := operatorproc.Start(context.Background(), cluster, sharedOperator)
		require.NoError(t, err)
		operator = started
	})
	require.NoError(t, operator.Stop())
}

// startOperator starts an operator that ends with the test.
func startOperator(t *testing.T, options operatorproc.Options) *operatorproc.Operator {
	t.Helper()
	started, err := operatorproc.Start(t.Context(), cluster, options)
	require.NoError(t, err)
	t.Cleanup(func() {
		started.Kill()
		require.NotContains(t, started.Logs(), "DATA RACE")
		if t.Failed() {
			t.Log(started.Logs())
		}
	})
	return started
}

// withSettings replaces the shared operator with one that has these settings.
func withSettings(t *testing.T, settings string) *operatorproc.Operator {
	t.Helper()
	ownOperator(t)
	return startOperator(t, operatorproc.Options{Settings: settings})
}
