// Package machines tests Machines, their sets and their Providers with the operator binary, under its own
// RBAC, against a real control plane. Parallel tests share one operator; a test that stops it is not parallel.
package machines

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/test/controlplane"
	"github.com/holdfast-operator/holdfast/test/operatorproc"
)

const (
	// watching leaves the deadlines long, so that a loaded machine does not break observation.
	watching = "watchers: {heartbeat: {interval: 500ms, timeout: 30s, concurrency: 32}, instance: {interval: 1s, timeout: 30s, concurrency: 64}, tty: {interval: 500ms, timeout: 10s}}\n"
	usual    = watching + "machines: {workers: 24, providerTimeout: 5s, notFoundSettle: 2s, orphanGracePeriod: 3s}\n"
)

var (
	cluster  *controlplane.ControlPlane
	gateway  *proxy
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
	if err := operatorproc.Install(ctx, cluster); err != nil {
		return err
	}
	if gateway, err = startProxy(ctx); err != nil {
		return err
	}
	defer gateway.server.Close()
	if err := startOperator(usual); err != nil {
		return err
	}
	if m.Run() != 0 {
		fmt.Fprintln(os.Stderr, operator.Tail())
	}
	return operator.Stop()
}

func startOperator(settings string) error {
	started, err := operatorproc.Start(context.Background(), cluster, operatorproc.Options{Settings: settings, Kubeconfig: gateway.kubeconfig})
	if err == nil {
		operator = started
	}
	return err
}

// restart kills the shared operator with SIGKILL, calls meanwhile, and starts another.
func restart(t *testing.T, settings string, meanwhile func()) {
	t.Helper()
	operator.Kill()
	defer func() { require.NoError(t, startOperator(settings)) }()
	meanwhile()
}
