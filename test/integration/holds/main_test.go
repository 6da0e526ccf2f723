// Package holds tests the operator binary, under its own RBAC, against a real API server and
// controller manager, with real trackers and terminals on a simulated node.
//
// Starting an operator is slow, so one is kept running from test to test, and given other settings by a
// reload. The parallel tests share it with fastPolls and no webhooks. A test that needs anything else is
// not parallel.
package holds

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
	"github.com/holdfast-operator/holdfast/test/rig/suite"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

// fastPolls leaves the probe's deadline long, so that a loaded machine makes no tracker unknown.
const fastPolls = "watchers: {tty: {interval: 200ms, timeout: 5s}}\n"

var (
	cluster *controlplane.ControlPlane
	node    *simnode.Node
	api     client.WithWatch

	// operator is the shared one. It changes only under operatorMu, and never while parallel tests use it.
	operator   *operatorproc.Operator
	operatorMu sync.Mutex
)

func TestMain(m *testing.M) {
	suite.Main(m, 10, func(ctx context.Context, s *suite.Suite) (err error) {
		if cluster, node, err = s.ClusterWithNode(ctx); err != nil {
			return err
		}
		if api, err = client.NewWithWatch(cluster.Config, client.Options{}); err != nil {
			return err
		}
		return s.Operator(ctx, &operator, cluster, operatorproc.Options{Settings: fastPolls, Webhooks: true})
	})
}

// withSettings returns the shared operator, with these settings and no webhooks.
func withSettings(t *testing.T, settings string) *operatorproc.Operator {
	t.Helper()
	return share(t, operatorproc.Options{Settings: settings})
}

// withWebhooks returns the shared operator, with these settings and serving the webhooks.
func withWebhooks(t *testing.T, settings string) *operatorproc.Operator {
	t.Helper()
	return share(t, operatorproc.Options{Settings: settings, Webhooks: true})
}

// share starts a new shared operator only if the last one has exited or differs in its webhooks.
func share(t *testing.T, options operatorproc.Options) *operatorproc.Operator {
	t.Helper()
	operatorMu.Lock()
	defer operatorMu.Unlock()
	if operator.Exited() || options.Webhooks != (operator.WebhookURL != "") {
		ownOperator(t)
		started, err := operatorproc.Start(context.Background(), cluster, options)
		require.NoError(t, err)
		operator = started
		return operator
	}
	current, err := os.ReadFile(operator.SettingsFile)
	require.NoError(t, err)
	if string(current) != options.Settings {
		reload(t, options.Settings)
	}
	return operator
}

// reload returns once the shared operator has accepted these settings.
func reload(t *testing.T, settings string) {
	t.Helper()
	s := &space{&testspace.Space{T: t}}
	accepted := func() float64 {
		reloads := s.metric(operator, "holdfast_settings_reloads_total")
		return reloads.Sum() - reloads.Select("holdfast_settings_reloads_total", `result="rejected"`).Sum()
	}
	before := accepted()
	require.NoError(t, operator.WriteSettings(settings))
	s.Eventually("the reload", func() bool { return accepted() > before })
}

// killed is the last shared operator that a test killed on purpose.
var killed *operatorproc.Operator

// crash kills the shared operator. The test must call withSettings or withWebhooks before it ends.
func crash() {
	killed = operator
	operator.Process.Kill()
}

// ownOperator stops the shared operator, for a test that starts its own or needs a fresh one.
func ownOperator(t *testing.T) {
	t.Helper()
	if operator == killed {
		operator.Kill() // This reports data races and unregisters the webhooks.
		return
	}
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
