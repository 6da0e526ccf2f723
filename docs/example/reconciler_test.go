package main

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/builder"

	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/docs/example/internal/api"
	"github.com/holdfast-operator/holdfast/docs/example/internal/cloud"
	"github.com/holdfast-operator/holdfast/docs/example/internal/mock"
	"github.com/holdfast-operator/holdfast/watchers"
)

func TestOnlyAnAbsentDatabaseIsCreated(t *testing.T) {
	for name, c := range map[string]struct {
		seen  watchers.Observation[string]
		want  api.DatabaseStatus
		calls mock.Calls
	}{
		"present": {watchers.Observation[string]{State: watchers.Present, Value: cloud.Ready}, api.DatabaseStatus{Phase: cloud.Ready}, mock.Calls{}},
		"unknown": {watchers.Observation[string]{Err: errors.New("401")}, api.DatabaseStatus{Phase: "Unknown", Error: "401"}, mock.Calls{}},
		"absent":  {watchers.Observation[string]{State: watchers.Absent}, api.DatabaseStatus{Phase: cloud.Creating}, mock.Calls{Answered: 1, Created: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			service, orders := mock.New(), database("orders")
			cluster, sdk := newCluster(orders), inMemory(t, service)
			databases, err := setUp(bustest.NewManagerOn(t, cluster), sdk, "") // That manager is never started.
			require.NoError(t, err)

			mgr, observed := bustest.NewManager(t), bustest.Observe(&reconciler{cluster, sdk, databases})
			require.NoError(t, builder.ControllerManagedBy(mgr).Named("test").WatchesRawSource(databases.Topic().Source("test")).Complete(observed))
			bustest.Start(t, mgr)
			_, err = bustest.InjectObservation(t, databases, observed, orders, c.seen)

			require.NoError(t, err)
			assert.Equal(t, c.want, statusOf(t, cluster, "orders"))
			assert.Equal(t, c.calls, service.Calls())
		})
	}
}
