package operator

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

const installRetry = 5 * time.Second

// onceInstalled calls setup on the leader when the CRDs of our named kinds are there and we may watch
// them. A controller that started without them would stop the manager, and with it every other feature.
// setup's context lasts as long as the leadership. A feature that is off is looked for only once: if it is
// installed, it runs to clean up after itself.
func onceInstalled(mgr manager.Manager, c *kinds.Client, enabled func() bool, names []string, setup func(context.Context, manager.Manager) error) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if !awaitInstalled(ctx, mgr, c, enabled, names) {
			return nil
		}
		return runLate(ctx, mgr, setup)
	}))
}

// awaitInstalled returns false if ctx ends first.
func awaitInstalled(ctx context.Context, mgr manager.Manager, c *kinds.Client, enabled func() bool, names []string) bool {
	logged := ""
	for err := error(nil); ; {
		if requeue.AsProblem(err) == nil || enabled() {
			if err = installed(ctx, c, names); err == nil {
				return true
			}
		}
		if ctx.Err() == nil && enabled() && err.Error() != logged {
			logged = err.Error()
			mgr.GetLogger().Info("A feature is waiting to be installed", "kinds", names, "cause", logged)
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(installRetry):
		}
	}
}

// lateManager collects what a feature adds. Adding it to the running manager instead can deadlock
// with that manager's shutdown.
type lateManager struct {
	manager.Manager
	added []manager.Runnable
}

func (m *lateManager) Add(runnable manager.Runnable) error {
	m.added = append(m.added, runnable)
	return nil
}

// runLate runs what setup adds until ctx ends or one of them fails.
func runLate(ctx context.Context, mgr manager.Manager, setup func(context.Context, manager.Manager) error) error {
	late := &lateManager{Manager: mgr}
	running, life := errgroup.WithContext(ctx)
	err := setup(life, late)
	if err == nil {
		for _, runnable := range late.added {
			running.Go(func() error { return runnable.Start(life) })
		}
		err = running.Wait()
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // Being stopped halfway through a start is no failure.
	}
	return err
}

func installed(ctx context.Context, c *kinds.Client, names []string) error {
	for _, name := range names {
		kind, err := c.Find(ctx, v1alpha1.GroupVersion.String(), name)
		if err != nil {
			return err
		}
		if err := c.Require(ctx, kind, nil, "list", "watch"); err != nil {
			return err
		}
	}
	return nil
}
