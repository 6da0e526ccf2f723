// Package machines tests Machines, their sets and their Providers with the operator binary, under its own
// RBAC, against a real control plane. Parallel tests share one operator; a test that stops it is not parallel.
package machines

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/suite"
)

const (
	// watching leaves the deadlines long, so that a loaded machine does not break observation.
	watching = "watchers: {heartbeat: {interval: 500ms, timeout: 30s, concurrency: 32}, instance: {interval: 1s, timeout: 30s, concurrency: 64}, tty: {interval: 500ms, timeout: 10s}}\n"
	// usual gives a Provider more slots than TestKillAtEveryStep leaves hanging.
	usual = watching + "machines: {workers: 96, setWorkers: 16, providerTimeout: 25s, notFoundSettle: 1s, orphanGracePeriod: 2s}\n"
)

var (
	cluster  *controlplane.ControlPlane
	gateway  *proxy
	operator *operatorproc.Operator
	// informers is what the tests poll, so that their waiting does not load the API server.
	informers cache.Cache
)

func TestMain(m *testing.M) {
	suite.Main(m, 12, func(ctx context.Context, s *suite.Suite) (err error) {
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
		if err := startInformers(ctx, s); err != nil {
			return err
		}
		return s.Operator(ctx, &operator, cluster, behindGateway(usual))
	})
}

func startInformers(ctx context.Context, s *suite.Suite) (err error) {
	config, known := rest.CopyConfig(cluster.Config), runtime.NewScheme()
	config.Wrap(machine.CutNesting) // One test stores a Machine that is too deep to decode.
	if err := errors.Join(scheme.AddToScheme(known), v1alpha1.AddToScheme(known)); err != nil {
		return err
	}
	if informers, err = cache.New(config, cache.Options{Scheme: known}); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	s.Defer(stop)
	go func() { _ = informers.Start(ctx) }() // It fails only if it is started twice.
	informers.WaitForCacheSync(ctx)
	return nil
}

func behindGateway(settings string) operatorproc.Options {
	return operatorproc.Options{Settings: settings, Kubeconfig: gateway.kubeconfig}
}

// restart kills the shared operator with SIGKILL, calls meanwhile, and starts another.
func restart(t *testing.T, settings string, meanwhile func()) {
	t.Helper()
	suite.Restart(t, &operator, cluster, behindGateway(settings), meanwhile)
}
