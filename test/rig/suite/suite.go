// Package suite is the TestMain of a package whose tests share a control plane.
package suite

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
)

// Suite starts what the tests share, and stops it after them in reverse order. It is safe for concurrent use.
type Suite struct {
	mu     sync.Mutex
	stops  []func() error
	failed bool
}

// Main runs the tests if setUp succeeds, and exits with 1 if that or a stop fails. Since these tests
// mostly wait, parallel, the default of -parallel, can be more than there are cores. With too many, each
// wait lasts as long as the whole suite, and on a busy machine it times out.
func Main(m *testing.M, parallel int, setUp func(context.Context, *Suite) error) {
	log.SetLogger(logr.Discard())
	s := &Suite{}
	err := errors.Join(flag.Set("test.parallel", strconv.Itoa(parallel)), setUp(context.Background(), s))
	if err == nil {
		s.failed = m.Run() != 0
	}
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Defer calls stop after the tests.
func (s *Suite) Defer(stop func()) {
	s.deferChecked(func() error {
		stop()
		return nil
	})
}

func (s *Suite) deferChecked(stop func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stops = append(s.stops, stop)
}

// Cluster starts a control plane.
func (s *Suite) Cluster(ctx context.Context, options controlplane.Options) (*controlplane.ControlPlane, error) {
	cluster, err := controlplane.Start(ctx, options)
	if err == nil {
		s.Defer(func() { _ = cluster.Stop() }) // A folder that stays is no failure of the tests.
	}
	return cluster, err
}

// ClusterWithNode starts a control plane and a simulated node.
func (s *Suite) ClusterWithNode(ctx context.Context) (*controlplane.ControlPlane, *simnode.Node, error) {
	cluster, err := s.Cluster(ctx, controlplane.Options{})
	if err != nil {
		return nil, nil, err
	}
	node, err := simnode.Start(ctx, cluster, simnode.Options{})
	if err == nil {
		s.Defer(node.Stop)
	}
	return cluster, node, err
}

// Operator starts an operator in *shared. Whichever is there after the tests must stop cleanly, and
// has the end of its log printed if they failed.
func (s *Suite) Operator(ctx context.Context, shared **operatorproc.Operator, cluster *controlplane.ControlPlane, options operatorproc.Options) (err error) {
	if *shared, err = operatorproc.Start(ctx, cluster, options); err != nil {
		return err
	}
	s.deferChecked(func() error {
		if s.failed {
			fmt.Fprintln(os.Stderr, (*shared).Tail())
		}
		return (*shared).Stop()
	})
	return nil
}

// Restart kills the operator in *shared, calls meanwhile, and starts another there even if that ends the test.
func Restart(t *testing.T, shared **operatorproc.Operator, cluster *controlplane.ControlPlane, options operatorproc.Options, meanwhile func()) {
	t.Helper()
	(*shared).Kill()
	defer func() {
		started, err := operatorproc.Start(context.Background(), cluster, options)
		require.NoError(t, err)
		*shared = started
	}()
	meanwhile()
}
