package docs

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/watchers"
)

// This file runs the sample of the README. TestManual checks that it has it word for word.

var service = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}

func listServices(context.Context) ([]*corev1.Service, error) { return []*corev1.Service{service}, nil }

func countConnections(context.Context, *corev1.Service) (watchers.State, int, error) {
	return watchers.Present, 3, nil
}

func setUpDrainer(mgr manager.Manager, reconciler reconcile.Reconciler) error {
	topic := bus.NewObjectTopic[*corev1.Service]("backends")
	controller := builder.ControllerManagedBy(mgr).For(&corev1.Service{}).WatchesRawSource(topic.Source("drainer"))
	watcher, err := watchers.NewPoller(watchers.Config[reconcile.Request, *corev1.Service, int]{
		Name: "backends", Topic: topic, List: listServices, Probe: countConnections,
	})
	if err != nil {
		return err
	}
	return errors.Join(mgr.Add(watcher), mgr.AddHealthzCheck("backends", watcher.Check), controller.Complete(reconciler))
}

func TestSampleWatcherReachesItsReconciler(t *testing.T) {
	mgr, requests := bustest.NewManager(t), make(chan reconcile.Request, 1)
	require.NoError(t, setUpDrainer(mgr, reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
		requests <- request
		return reconcile.Result{}, nil
	})))
	bustest.Start(t, mgr)
	select {
	case request := <-requests:
		assert.Equal(t, client.ObjectKeyFromObject(service), request.NamespacedName)
	case <-time.After(time.Minute):
		require.FailNow(t, "nothing was reconciled")
	}
}
