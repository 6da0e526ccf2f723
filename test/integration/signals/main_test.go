// Package signals tests Signals with the operator binary, under its own RBAC, against a real control plane. All
// tests share both, so one that stops or retunes the operator is not parallel. The samples that need Prometheus
// and Alertmanager are tested in test/contract/monitoring.
package signals

import (
	"context"
	"testing"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
	"github.com/holdfast-operator/holdfast/test/rig/suite"
)

const (
	// fastPolls leaves the deadlines long, so that a loaded machine fails no poll.
	fastPolls = "watchers: {signal: {interval: 200ms, timeout: 30s}, tty: {interval: 500ms, timeout: 10s}, heartbeat: {interval: 500ms, timeout: 30s}}\n"

	access = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: targets, labels: {holdfast.dev/aggregate-to-operator: "true"}}
rules: [{apiGroups: ["", apps], resources: [configmaps, deployments], verbs: [get, list, watch, patch]}]`
)

var (
	cluster  *controlplane.ControlPlane
	node     *simnode.Node
	operator *operatorproc.Operator
	options  = operatorproc.Options{Settings: fastPolls, Webhooks: true}
	address  *loopback.Address
)

func TestMain(m *testing.M) {
	suite.Main(m, 16, func(ctx context.Context, s *suite.Suite) (err error) {
		if address, err = loopback.Reserve(); err != nil {
			return err
		}
		s.Defer(address.Release)
		if cluster, node, err = s.ClusterWithNode(ctx); err != nil {
			return err
		}
		if err := cluster.Apply(ctx, access); err != nil {
			return err
		}
		return s.Operator(ctx, &operator, cluster, options)
	})
}
