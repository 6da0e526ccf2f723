package bustest_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
)

// serviceReconciler has the shape that kubebuilder generates.
type serviceReconciler struct {
	topic *bus.Topic[reconcile.Request, *corev1.Service]
}

func (*serviceReconciler) Reconcile(context.Context, reconcile.Request) (reconcile.Result, error) {
	return reconcile.Result{RequeueAfter: time.Hour}, nil
}

func (r *serviceReconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&corev1.Service{}).WatchesRawSource(r.topic.Source("services")).Complete(r)
}

func TestObserveControllerNeedsNoChangeToTheSetUp(t *testing.T) {
	for name, newManager := range map[string]func(*testing.T) manager.Manager{
		"NewManager":   func(t *testing.T) manager.Manager { return bustest.NewManager(t) },
		"NewManagerOn": func(t *testing.T) manager.Manager { return bustest.NewManagerOn(t, newFakeClient(t).Build()) },
		"wrapped":      func(t *testing.T) manager.Manager { return struct{ manager.Manager }{bustest.NewManager(t)} },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				mgr, r := newManager(t), &serviceReconciler{bus.NewObjectTopic[*corev1.Service]("services")}
				require.NoError(t, r.SetupWithManager(mgr))
				observed := bustest.ObserveController[reconcile.Request](t, mgr, "service")
				assert.Same(t, observed, bustest.ObserveController[reconcile.Request](t, mgr, "service"))
				bustest.Start(t, mgr)
				result, err := bustest.Inject(t, r.topic, observed, &corev1.Service{ObjectMeta: named("web")})
				require.NoError(t, err)
				assert.Equal(t, time.Hour, result.RequeueAfter)
			})
		})
	}
}

func TestObserveControllerReturnsAReconcilerThatIsObservedAlready(t *testing.T) {
	mgr, observed := bustest.NewManager(t), echo()
	control(t, mgr, observed, newTopic().Source("keys"))
	assert.Same(t, observed, bustest.ObserveController[string](t, mgr, "names"))
}

func TestObserveControllerSaysWhyItCannot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusal := func(mgr manager.Manager, name string) string {
			f := failures{t, make(chan string, 1)}
			assert.Nil(t, bustest.ObserveController[string](f, mgr, name))
			require.Len(t, f.messages, 1)
			return <-f.messages
		}
		mgr := bustest.NewManager(t)
		require.NoError(t, (&serviceReconciler{bus.NewObjectTopic[*corev1.Service]("services")}).SetupWithManager(mgr))
		control(t, mgr, quiet, newTopic().Source("first"))
		control(t, mgr, quiet, newTopic().Source("second"))
		const names = `; the manager's controllers are ["service" "names" "names"]`

		assert.Contains(t, refusal(mgr, "Service"), "no controller has that name"+names)
		assert.Contains(t, refusal(mgr, "names"), "several controllers have that name"+names)
		assert.Contains(t, refusal(mgr, "service"), "of type reconcile.Request, not string"+names)
		assert.Contains(t, refusal(newOtherManager(t, nil), "service"), "not from NewManager or NewManagerOn")
		bustest.Start(t, mgr)
		assert.Contains(t, refusal(mgr, "service"), "before Start"+names)
	})
}
