package bustest

import (
	"context"
	"reflect"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// runnables holds the pollers and controllers of a manager.
type runnables struct {
	mu          sync.Mutex
	pollers     []poller
	controllers []*controller
}

type poller interface{ Running() bool }

// track notes r if it is a poller or a controller, and returns what the manager should run in its place.
func (rs *runnables) track(r manager.Runnable) manager.Runnable {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if p, ok := r.(poller); ok {
		rs.pollers = append(rs.pollers, p)
	}
	c := wrapController(r)
	if c == nil {
		return r
	}
	rs.controllers = append(rs.controllers, c)
	return c
}

func (rs *runnables) list() ([]poller, []*controller) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.pollers, rs.controllers
}

type warmable interface {
	manager.Runnable
	manager.LeaderElectionRunnable
	Warmup(context.Context) error
}

// controller runs a controller of controller-runtime, and tells when its sources have started and synced.
type controller struct {
	inner  warmable
	name   string
	synced chan struct{}
}

// wrapController returns nil if r is not a controller. The type of controllers is internal to
// controller-runtime, so their exported fields can be reached only by reflection.
func wrapController(r manager.Runnable) *controller {
	inner, ok := r.(warmable)
	fields := reflect.Indirect(reflect.ValueOf(r))
	if !ok || !fields.IsValid() || fields.Type().PkgPath() != "sigs.k8s.io/controller-runtime/pkg/internal/controller" {
		return nil
	}
	name, warmup := fields.FieldByName("Name"), fields.FieldByName("EnableWarmup")
	if !name.IsValid() || !warmup.IsValid() {
		return nil
	}
	// Warmup is the only call that returns once the sources have synced, and it does nothing unless enabled.
	warmup.Set(reflect.ValueOf(new(true)))
	c := &controller{inner: inner, name: name.String(), synced: make(chan struct{})}
	return c
}

func (c *controller) Start(ctx context.Context) error {
	if err := c.inner.Warmup(ctx); err != nil {
		return err
	}
	close(c.synced)
	return c.inner.Start(ctx)
}

func (c *controller) NeedLeaderElection() bool { return c.inner.NeedLeaderElection() }
