package bustest

import (
	"errors"
	"fmt"
	"reflect"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// ObserveController is [Observe] for a controller that is already built, as by an unchanged SetupWithManager. It
// wraps the reconciler of the controller with that name, or returns it if it is an [Observed] already. Unless it
// was given a name, a controller is named after the kind that it is For, in lower case.
//
// Call it before [Start], with a manager from [NewManager] or [NewManagerOn], and with the controller's request
// type, usually reconcile.Request, as K. Otherwise it fails the test, so call it from the test's goroutine.
func ObserveController[K comparable](t testing.TB, mgr manager.Manager, name string) *Observed[K] {
	t.Helper()
	s := newStartup()
	if err := mgr.Add(s); err != nil || s.added == nil {
		t.Fatalf("bustest: cannot observe controller %q: the manager is not from NewManager or NewManagerOn, "+
			"so give the controller a reconciler wrapped by Observe", name)
		return nil
	}
	observed, err := observeNamed[K](s.added, name)
	if err != nil {
		t.Fatalf("bustest: cannot observe controller %q: %v; the manager's controllers are %q", name, err, s.added.names())
	}
	return observed
}

func observeNamed[K comparable](rs *runnables, name string) (*Observed[K], error) {
	// The lock keeps the manager from starting while the reconciler is replaced.
	rs.mu.Lock()
	defer rs.mu.Unlock()
	var named []*controller
	for _, c := range rs.controllers {
		if c.name == name {
			named = append(named, c)
		}
	}
	switch {
	case rs.started:
		return nil, errors.New("the manager has started, so call ObserveController before Start")
	case len(named) == 0:
		return nil, errors.New("no controller has that name")
	case len(named) > 1:
		return nil, errors.New("several controllers have that name")
	}
	c := named[0]
	reconciler, ok := c.reconciler.Addr().Interface().(*reconcile.TypedReconciler[K])
	if !ok {
		return nil, fmt.Errorf("its requests are of type %v, not %v", c.requestType(), reflect.TypeFor[K]())
	}
	observed, ok := (*reconciler).(*Observed[K])
	if !ok {
		observed = Observe(*reconciler)
		observed.attach(c)
		*reconciler = observed
	}
	return observed, nil
}
