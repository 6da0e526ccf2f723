package operator

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kinds"
)

const installRetry = 5 * time.Second

// onceInstalled calls setup on the leader when the CRDs of our named kinds are there and we may watch
// them. A controller that started without them would stop the manager, and with it every other feature.
// setup's context lasts as long as the leadership. A feature that is off is looked for only once: if it is
// installed, it runs to clean up after itself.
func onceInstalled(mgr manager.Manager, c *kinds.Client, enabled func() bool, names []string, setup func(context.Context) error) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		logged := ""
		for err := error(nil); ; {
			if kinds.AsProblem(err) == nil || enabled() {
				if err = installed(ctx, c, names); err == nil {
					return setup(ctx)
				}
			}
			if ctx.Err() == nil && enabled() && err.Error() != logged {
				logged = err.Error()
				mgr.GetLogger().Info("A feature is waiting to be installed", "kinds", names, "cause", logged)
			}
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(installRetry):
			}
		}
	}))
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
