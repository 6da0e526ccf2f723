package provider

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

func TestALastListingThatGetsNoTurnDoesNotCountAsAFailure(t *testing.T) {
	for tuning, givenUp := range map[string]bool{"{timeout: 5m}": true, "{timeout: 5m, rate: 1/h}": false} {
		synctest.Test(t, func(t *testing.T) {
			s, err := settings.Parse("config.yaml", []byte("watchers: {instance: "+tuning+"}"))
			require.NoError(t, err)
			instances, err := watchers.NewInstanceWatcher(watchers.InstanceConfig{
				Providers:     bus.NewTopic("providers", func(name string) string { return name }),
				Owners:        bus.NewTopic("owners", func(key types.NamespacedName) reconcile.Request { return reconcile.Request{NamespacedName: key} }),
				ListProviders: func(context.Context) ([]string, error) { return nil, nil },
				Recorded:      func(context.Context) ([]watchers.Instance, error) { return nil, nil },
				ListInstances: func(ctx context.Context, provider string) ([]watchers.Instance, error) {
					if provider == "hung" {
						<-ctx.Done()
					}
					return nil, ctx.Err()
				},
				Tuning: watchers.Tuning(s.Watchers.Instance),
			})
			require.NoError(t, err)
			r := &reconciler{Options: Options{Settings: settings.Fixed(s), Instances: instances}}
			require.Equal(t, watchers.Absent, r.listNow(t.Context(), "first", time.Now()).State)

			now := time.Now()
			seen := r.listNow(t.Context(), "hung", now)
			require.Error(t, seen.Err, "an error has the Provider reconciled again")
			assert.Equal(t, givenUp, now.Sub(seen.Since) >= lastListing, tuning)
		})
	}
}
