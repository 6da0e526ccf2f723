package requeue

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

func TestALastingNotFoundBacksOffToTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls []time.Time
		options := Options(1)
		options.Logger, options.SkipNameValidation = logr.Discard(), new(true)
		options.Reconciler = reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			calls = append(calls, time.Now())
			return Result(ctx, errNotFound)
		})
		c, err := controller.NewUnmanaged("test", options)
		require.NoError(t, err)
		require.NoError(t, c.Watch(source.Func(func(_ context.Context, queue Queue) error {
			queue.Add(reconcile.Request{})
			return nil
		})))
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		require.NoError(t, c.Start(ctx))

		require.Len(t, calls, 14)
		assert.Equal(t, 20*time.Millisecond, calls[1].Sub(calls[0]))
		assert.Equal(t, 10*time.Second, calls[13].Sub(calls[12]))
	})
}
