package outside

import (
	"context"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/watchers"
)

func TestASyntheticEventReachesTheReconciler(t *testing.T) {
	topic := bus.NewTopic("doors", func(door string) (request reconcile.Request) {
		request.Name = door
		return request
	})
	doors, err := watchers.NewPoller(watchers.Config[reconcile.Request, string, bool]{
		Name:  "doors",
		Topic: topic,
		List:  func(context.Context) ([]string, error) { return nil, nil },
		Probe: func(context.Context, string) (watchers.State, bool, error) { return watchers.Present, true, nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]watchers.State{}
	observed := bustest.Observe(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		seen[request.Name] = doors.Refresh(ctx, request.Name).State
		return reconcile.Result{}, nil
	}))
	mgr := bustest.NewManager(t)
	if err := builder.ControllerManagedBy(mgr).Named("doors").WatchesRawSource(topic.Source("doors")).Complete(observed); err != nil {
		t.Fatal(err)
	}
	bustest.Start(t, mgr)

	if _, err := bustest.Inject(t, topic, observed, "front"); err != nil || seen["front"] != watchers.Present {
		t.Fatalf("got %v, %v", seen, err)
	}
}
