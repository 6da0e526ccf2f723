// Package heartbeats tests HeartbeatPolicies with the operator binary, under its own RBAC, against a
// real control plane. Parallel tests share one operator; a test that stops or retunes it is not parallel.
package heartbeats

import (
	"context"
	"errors"
	"testing"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
	"github.com/holdfast-operator/holdfast/test/rig/suite"
)

// fastScans leaves the deadlines long, so that a loaded machine does not break observation.
const fastScans = "watchers: {heartbeat: {interval: 500ms, timeout: 30s, concurrency: 32}, tty: {interval: 500ms, timeout: 10s}}\n"

var (
	cluster  *controlplane.ControlPlane
	node     *simnode.Node
	operator *operatorproc.Operator
)

func TestMain(m *testing.M) {
	suite.Main(m, 24, func(ctx context.Context, s *suite.Suite) (err error) {
		if cluster, node, err = s.ClusterWithNode(ctx); err != nil {
			return err
		}
		if err := errors.Join(cluster.Apply(ctx, crd(probeKind)), cluster.Apply(ctx, sharedAccess)); err != nil {
			return err
		}
		return s.Operator(ctx, &operator, cluster, operatorproc.Options{Settings: fastScans})
	})
}

// whileOperatorIsDown kills the shared operator, calls do, and starts another.
func whileOperatorIsDown(t *testing.T, do func()) {
	t.Helper()
	suite.Restart(t, &operator, cluster, operatorproc.Options{Settings: fastScans}, do)
}
