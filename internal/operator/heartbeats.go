package operator

import (
	"context"
	"errors"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/controller/heartbeat/reaper"
	"github.com/holdfast-operator/holdfast/internal/hold/inuse"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

func addHeartbeats(mgr manager.Manager, store *settings.Store, watched *watcherSet, anyKind *kinds.Client, holds *inuse.Checker) error {
	objects := bus.NewTopic("heartbeats", itself[reaper.Ref])
	policies := bus.NewTopic("heartbeat-policies", itself[string])
	scanner, err := watchers.NewHeartbeatScanner(watchers.HeartbeatConfig[reaper.Ref]{
		Name: "heartbeat", Members: objects, Fleets: policies,
	})
	if err != nil {
		return err
	}
	return errors.Join(
		watched.add("heartbeat", scanner, heartbeatTuning),
		onceInstalled(mgr, anyKind, func() bool { return store.Get().Features.Heartbeats }, []string{"HeartbeatPolicy"}, func(ctx context.Context, mgr manager.Manager) error {
			return reaper.Setup(ctx, mgr, reaper.Options{
				Settings: store, Kinds: anyKind, Scanner: scanner, Objects: objects, Policies: policies, Held: holds.Blocker, Clock: clock.RealClock{},
			})
		}),
	)
}
