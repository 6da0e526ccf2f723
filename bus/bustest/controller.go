package bustest

import (
	"context"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

type warmable interface {
	manager.Runnable
	manager.LeaderElectionRunnable
	Warmup(context.Context) error
}

// controller runs a controller of controller-runtime. It tells Start when the sources have synced, and Inject
// which sources are its own.
type controller struct {
	inner      warmable
	name       string
	reconciler reflect.Value // It is the field of inner, and can be set.
	synced     chan struct{}
}

// wrapController returns nil if r is not a controller. The type of controllers is internal to
// controller-runtime, so their exported fields can be reached only by reflection.
func wrapController(r manager.Runnable) *controller {
	inner, ok := r.(warmable)
	fields := reflect.Indirect(reflect.ValueOf(r))
	if !ok || !fields.IsValid() || fields.Type().PkgPath() != "sigs.k8s.io/controller-runtime/pkg/internal/controller" {
		return nil
	}
	name, warmup, reconciler := fields.FieldByName("Name"), fields.FieldByName("EnableWarmup"), fields.FieldByName("Do")
	if !name.IsValid() || !warmup.IsValid() || !reconciler.IsValid() {
		return nil
	}
	// Warmup is the only call that returns once the sources have synced, and it does nothing unless enabled.
	warmup.Set(reflect.ValueOf(new(true)))
	c := &controller{inner: inner, name: name.String(), reconciler: reconciler, synced: make(chan struct{})}
	if observed, ok := reconciler.Interface().(interface{ attach(*controller) }); ok {
		observed.attach(c)
	}
	return c
}

// requestType returns the type of the second parameter of the reconciler's only method.
func (c *controller) requestType() reflect.Type { return c.reconciler.Type().Method(0).Type.In(1) }

type controllerKey struct{}

// controllerOf returns the controller that ctx comes from, or nil if ctx is nil or that is not known.
func controllerOf(ctx context.Context) *controller {
	if ctx == nil {
		return nil
	}
	c, _ := ctx.Value(controllerKey{}).(*controller)
	return c
}

func (c *controller) Start(ctx context.Context) error {
	ctx = context.WithValue(ctx, controllerKey{}, c)
	if err := c.inner.Warmup(ctx); err != nil {
		return err
	}
	close(c.synced)
	return c.inner.Start(ctx)
}

func (c *controller) NeedLeaderElection() bool { return c.inner.NeedLeaderElection() }
