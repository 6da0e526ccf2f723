package main

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/docs/example/internal/api"
	"github.com/holdfast-operator/holdfast/docs/example/internal/cloud"
	"github.com/holdfast-operator/holdfast/docs/example/internal/mock"
)

// start runs the whole operator, and gives it a minute to settle.
func start(t *testing.T, cluster client.WithWatch, service http.Handler) *poller {
	mgr := bustest.NewManagerOn(t, cluster)
	databases, err := setUp(mgr, inMemory(t, service), "")
	require.NoError(t, err)
	bustest.Start(t, mgr)
	time.Sleep(time.Minute)
	return databases
}

func TestAHundredDatabasesStayWithinTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, cluster := mock.New(), newCluster()
		for i := range 100 {
			require.NoError(t, cluster.Create(t.Context(), database(fmt.Sprint("db-", i))))
		}
		start(t, cluster, service)
		for i := range 100 {
			assert.Equal(t, cloud.Ready, statusOf(t, cluster, fmt.Sprint("db-", i)).Phase)
		}
		calls := service.Calls()
		assert.Equal(t, mock.Calls{Answered: calls.Answered, Created: 100}, calls)

		time.Sleep(time.Hour)
		assert.InDelta(t, 63, service.Calls().Answered, 4, "one bulk call for each sweep")
	})
}

func TestAnEventIsSeenAtOnceAndALostOneAtTheNextSweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, cluster := mock.New(), newCluster(database("orders"))
		start(t, cluster, service)

		service.Change(cloud.Database{ID: "orders", Phase: "Failed"}, true)
		synctest.Wait()
		assert.Equal(t, "Failed", statusOf(t, cluster, "orders").Phase)

		service.Change(cloud.Database{ID: "orders", Phase: cloud.Ready}, false)
		time.Sleep(time.Minute)
		assert.Equal(t, cloud.Ready, statusOf(t, cluster, "orders").Phase)
	})
}

func TestAnEditedObjectIsJudgedByItsNewDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, cluster, orders := mock.New(), newCluster(database("orders")), database("orders")
		service.Change(cloud.Database{ID: "restored", Phase: "Upgrading"}, false)
		start(t, cluster, service)
		service.Calls()

		require.NoError(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(orders), orders))
		orders.Spec.ID = "restored"
		require.NoError(t, cluster.Update(t.Context(), orders))
		time.Sleep(time.Second)
		assert.Equal(t, "Upgrading", statusOf(t, cluster, "orders").Phase)
		assert.Zero(t, service.Calls().Duplicates)
	})
}

func TestAFailingCloudIsReportedAndLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, cluster := mock.New(), newCluster(database("orders"), database("users"))
		var failure, failed atomic.Int32
		databases := start(t, cluster, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if failure.Load() == 0 {
				service.ServeHTTP(w, r)
				return
			}
			failed.Add(1)
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(int(failure.Load()))
		}))

		failure.Store(http.StatusTooManyRequests)
		time.Sleep(10 * time.Minute)
		assert.Equal(t, api.DatabaseStatus{Phase: "Unknown", Error: "the quota is used up"}, statusOf(t, cluster, "orders"))
		assert.EqualValues(t, 1, failed.Load())

		failure.Store(http.StatusNotFound)
		require.NoError(t, databases.Sweep(t.Context()))
		synctest.Wait()
		assert.Equal(t, api.DatabaseStatus{Phase: "Unknown", Error: "GET /databases: 404 Not Found"}, statusOf(t, cluster, "orders"))
	})
}

func TestARefusedCreationWaitsAsLongAsItIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, cluster := mock.New(), newCluster(database("orders"))
		var attempts atomic.Int32
		start(t, cluster, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && attempts.Add(1) <= 2 {
				w.Header().Set("Retry-After", "600")
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			service.ServeHTTP(w, r)
		}))
		assert.Equal(t, api.DatabaseStatus{Phase: "Missing", Error: "the quota is used up"}, statusOf(t, cluster, "orders"))
		assert.EqualValues(t, 2, attempts.Load(), "writing the status causes one more reconcile")
		time.Sleep(10 * time.Minute)
		assert.Equal(t, cloud.Ready, statusOf(t, cluster, "orders").Phase)
	})
}

// The guide gives this figure.
func TestTheGlueIsAtMostThirtyLines(t *testing.T) {
	source, err := os.ReadFile("setup.go")
	require.NoError(t, err)
	_, glue, found := strings.Cut(string(source), "\nfunc setUp")
	require.True(t, found)
	assert.LessOrEqual(t, strings.Count(glue, "\n"), 30)
}
