package bustest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/watchers"
)

func newPoller(t *testing.T, probe func(), listed ...string) *watchers.Poller[string, string, int] {
	poller, err := watchers.NewPoller(watchers.Config[string, string, int]{
		Name: "names", Topic: newTopic(),
		List: func(context.Context) ([]string, error) { return listed, nil },
		Probe: func(context.Context, string) (watchers.State, int, error) {
			probe()
			return watchers.Present, 1, nil
		},
	})
	require.NoError(t, err)
	return poller
}

func TestRefreshRightAfterStartIsRecorded(t *testing.T) {
	for i := range 200 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			mgr, poller := bustest.NewManager(t), newPoller(t, func() {})
			type embedding struct {
				*watchers.Poller[string, string, int]
			}
			require.NoError(t, mgr.Add(embedding{poller}))
			bustest.Start(t, mgr)
			poller.Refresh(t.Context(), "a")
			assert.Equal(t, watchers.Present, poller.Get("a").State)
		})
	}
}

func TestInjectObservationNeedsNoProbe(t *testing.T) {
	cases := map[string]struct {
		added, pinnedFirst bool
		listed             []string
	}{
		"not added":                {listed: []string{"key"}},
		"added":                    {added: true},
		"added, listed and pinned": {added: true, pinnedFirst: true, listed: []string{"key"}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				mgr, poller := bustest.NewManager(t), newPoller(t, func() { t.Error("a target was probed") }, c.listed...)
				var read []watchers.Observation[int]
				observed := bustest.Observe(reconcile.TypedFunc[int](func(ctx context.Context, length int) (reconcile.Result, error) {
					read = []watchers.Observation[int]{poller.Get("key"), poller.Refresh(ctx, "key")}
					return reconcile.Result{RequeueAfter: time.Duration(length) * 24 * time.Hour}, nil
				}))
				control(t, mgr, observed, bus.MappedSource(poller.Topic(), "lengths", mapping(func(key string) []int { return []int{len(key)} })))
				if c.pinnedFirst {
					poller.Pin("key", watchers.Observation[int]{})
				}
				if c.added {
					require.NoError(t, mgr.Add(poller))
				}
				bustest.Start(t, mgr)

				for _, seen := range []watchers.Observation[int]{
					{State: watchers.Present, Value: 7}, {State: watchers.Absent}, {State: watchers.Absent}, {Err: errors.New("quota")},
				} {
					read = nil
					result, err := bustest.InjectObservation(t, poller, observed, "key", seen)
					require.NoError(t, err)
					assert.Equal(t, 3*24*time.Hour, result.RequeueAfter)
					require.Len(t, read, 2)
					for _, got := range read {
						assert.Equal(t, seen.State, got.State)
						assert.Equal(t, seen.Value, got.Value)
						assert.Equal(t, seen.Err, got.Err)
					}
					time.Sleep(time.Hour) // Many sweeps pass.
				}
			})
		})
	}
}
