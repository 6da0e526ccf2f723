// Package integration tests the operator binary, under its own RBAC, against a real API server and
// controller manager, with real trackers and terminals on a simulated node.
//
// Parallel tests share one operator. A test that needs other settings, or kills it, is not parallel.
package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/test/controlplane"
	"github.com/holdfast-operator/holdfast/test/operatorproc"
	"github.com/holdfast-operator/holdfast/test/simnode"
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
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	log.SetLogger(logr.Discard())
	// These tests mostly wait, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		return err
	}
	ctx := context.Background()
	if cluster, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
		return err
	}
	defer func() { _ = cluster.Stop() }()
	if api, err = client.NewWithWatch(cluster.Config, client.Options{}); err != nil {
		return err
	}
	if node, err = simnode.Start(ctx, cluster, simnode.Options{}); err != nil {
		return err
	}
	defer node.Stop()
	if operator, err = operatorproc.Start(ctx, cluster, sharedOperator); err != nil {
		return err
	}
	m.Run()
	return operator.Stop()
}

var sharedOperator = operatorproc.Options{Settings: fastPolls}

// ownOperator stops the shared operator for the rest of the test, which starts its own.
func ownOperator(t *testing.T) {
	t.Helper()
	t.Cleanup(func() {
		var err error
		operator, err = operatorproc.Start(context.Background(), cluster, sharedOperator)
		require.NoError(t, err)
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
