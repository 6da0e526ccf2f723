// Package machines tests Machines, their sets and their Providers with the operator binary, under its own
// RBAC, against a real control plane. Parallel tests share one operator; a test that stops it is not parallel.
package machines

import (
	"context"
	"testing"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/suite"
)

const (
	// watching leaves the deadlines long, so that a loaded machine does not break observation.
	watching = "watchers: {heartbeat: {interval: 500ms, timeout: 30s, concurrency: 32}, instance: {interval: 500ms, timeout: 30s, concurrency: 64}, tty: {interval: 500ms, timeout: 10s}}\n"
	// usual gives a Provider more slots than TestKillAtEveryStep leaves hanging.
	usual = watching + "machines: {workers: 96, setWorkers: 16, providerTimeout: 25s, notFoundSettle: 1s, orphanGracePeriod: 2s}\n"
)

var (
	cluster  *controlplane.ControlPlane
	gateway  *proxy
	operator *operatorproc.Operator
)

func TestMain(m *testing.M) {
	suite.Main(m, 48, func(ctx context.Context, s *suite.Suite) (err error) {
		if cluster, err = s.Cluster(ctx, controlplane.Options{}); err != nil {
			return err
		}
		if err := operatorproc.Install(ctx, cluster); err != nil {
			return err
		}
		if gateway, err = startProxy(ctx); err != nil {
			return err
		}
		s.Defer(gateway.server.Close)
		return s.Operator(ctx, &operator, cluster, behindGateway(usual))
	})
}

func behindGateway(settings string) operatorproc.Options {
	return operatorproc.Options{Settings: settings, Kubeconfig: gateway.kubeconfig}
}

// restart kills the shared operator with SIGKILL, calls meanwhile, and starts another.
func restart(t *testing.T, settings string, meanwhile func()) {
	t.Helper()
	suite.Restart(t, &operator, cluster, behindGateway(settings), meanwhile)
}
