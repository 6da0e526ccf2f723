package main

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/docs/example/internal/api"
	"github.com/holdfast-operator/holdfast/docs/example/internal/cloud"
	"github.com/holdfast-operator/holdfast/docs/example/internal/mock"
	"github.com/holdfast-operator/holdfast/watchers"
)

func TestOnlyAnAbsentDatabaseIsCreated(t *testing.T) {
	for name, c := range map[string]struct {
		seen    watchers.Observation[string]
		want    api.DatabaseStatus
		created int
	}{
		"present": {watchers.Observation[string]{State: watchers.Present, Value: cloud.Ready}, api.DatabaseStatus{Phase: cloud.Ready}, 0},
		"unknown": {watchers.Observation[string]{Err: errors.New("401")}, api.DatabaseStatus{Phase: "Unknown", Error: "401"}, 0},
		"absent":  {watchers.Observation[string]{State: watchers.Absent}, api.DatabaseStatus{Phase: cloud.Creating}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				service, orders := mock.New(), database("orders")
				cluster := newCluster(orders)

				mgr := bustest.NewManagerOn(t, cluster)
				databases, err := setUp(mgr, inMemory(t, service), "")
				require.NoError(t, err)
				observed := bustest.ObserveController[reconcile.Request](t, mgr, "database")
				databases.Pin(orders, watchers.Observation[string]{State: watchers.Present}) // Or the first sweep would probe it.
				bustest.Start(t, mgr)
				_, err = bustest.InjectObservation(t, databases, observed, orders, c.seen)

				require.NoError(t, err)
				synctest.Wait() // A creation leads to one more reconcile.
				assert.Equal(t, c.want, statusOf(t, cluster, "orders"))
				assert.Equal(t, mock.Calls{Answered: 1 + c.created, Created: c.created}, service.Calls(), "one call opens the stream, and none is a probe")
			})
		})
	}
}
