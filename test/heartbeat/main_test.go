// Package heartbeat tests HeartbeatPolicies with the operator binary, under its own RBAC, against a
// real control plane. Parallel tests share one operator; a test that stops or retunes it is not parallel.
package heartbeat

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/test/controlplane"
	"github.com/holdfast-operator/holdfast/test/operatorproc"
	"github.com/holdfast-operator/holdfast/test/simnode"
)

// fastScans leaves the deadlines long, so that a loaded machine does not break observation.
const fastScans = "watchers: {heartbeat: {interval: 500ms, timeout: 30s, concurrency: 32}, tty: {interval: 500ms, timeout: 10s}}\n"

var (
	cluster  *controlplane.ControlPlane
	node     *simnode.Node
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
	if err := flag.Set("test.parallel", "24"); err != nil {
		return err
	}
	ctx := context.Background()
	if cluster, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
		return err
	}
	defer func() { _ = cluster.Stop() }()
	if node, err = simnode.Start(ctx, cluster, simnode.Options{}); err != nil {
		return err
	}
	defer node.Stop()
	if err := errors.Join(cluster.Apply(ctx, crd(probeKind)), cluster.Apply(ctx, sharedAccess)); err != nil {
		return err
	}
	if operator, err = operatorproc.Start(ctx, cluster, operatorproc.Options{Settings: fastScans}); err != nil {
		return err
	}
	m.Run()
	return operator.Stop()
}

// whileOperatorIsDown kills the shared operator, calls do, and starts another.
func whileOperatorIsDown(t *testing.T, do func()) {
	t.Helper()
	operator.Kill()
	defer func() {
		started, err := operatorproc.Start(context.Background(), cluster, operatorproc.Options{Settings: fastScans})
		require.NoError(t, err)
		operator = started
	}()
	do()
}
