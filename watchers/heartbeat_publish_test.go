package watchers_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/watchers"
)

// listen returns a function that takes the keys published since it was last called. It needs a synctest bubble.
func listen[K comparable](t *testing.T, topic *bus.Topic[K, K]) func() []K {
	events := topic.Subscribe("test").Events(t.Context())
	return func() (keys []K) {
		for {
			synctest.Wait()
			select {
			case e := <-events:
				keys = append(keys, e.Object)
			default:
				return keys
			}
		}
	}
}

func TestOnlyMembersThatNeedAttentionArePublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, poolConfig{size: 5, grace: grace})
		p.reap = false
		members, fleets := listen(t, p.topic), listen(t, p.census)
		p.run(time.Second)
		require.Equal(t, []string{"pool"}, fleets())
		p.run(3 * staleAfter)
		require.Empty(t, fleets(), "the census has not changed")
		p.Distrust(errUnreachable)
		require.Equal(t, []string{"pool"}, fleets())
		p.run(time.Second)
		p.Republish()
		p.Remove(4)
		p.run(time.Second)
		require.Empty(t, members(), "healthy members are never published")

		p.silence(0)
		for _, step := range []struct {
			name      string
			do        func()
			published bool
		}{
			{"stale", func() { p.run(staleAfter) }, true},
			{"waiting", func() { p.run(grace - time.Second) }, false},
			{"due", func() { p.run(time.Second) }, true},
			{"still due", func() { p.run(staleAfter) }, false},
			{"republished", p.Republish, true},
			{"observed again", func() { p.Distrust(errUnreachable); p.scan() }, true},
			{"recovered", func() { p.revive(0); p.run(time.Second) }, true},
			{"healthy", func() { p.run(staleAfter) }, false},
			{"unreadable", func() { p.edit(0, func(h *watchers.Heartbeat) { h.Err = errUnreachable }) }, true},
			{"still unreadable", func() { p.run(staleAfter) }, false},
			{"removed", func() { p.Remove(0) }, true},
		} {
			step.do()
			got := members()
			require.Equal(t, step.published, len(got) > 0, step.name)
			require.Subset(t, []int{0}, got, step.name)
		}
	})
}

func TestAStaleMemberIsPublishedWhenItsWaitBecomesKnown(t *testing.T) {
	for name, c := range map[string]struct {
		config     poolConfig
		begin, end func(*pool)
	}{
		"the breaker closes": {
			poolConfig{size: 5, grace: time.Hour},
			func(p *pool) { p.silence(1, 2, 3, 4) }, func(p *pool) { p.revive(1, 2, 3, 4) },
		},
		"the fleet speeds up": {
			poolConfig{size: 5, grace: time.Hour, maxStale: "100%", requirePace: true},
			func(p *pool) { p.period = 100 }, func(p *pool) { p.period = 1 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := runningPool(t, c.config)
				members := listen(t, p.topic)
				p.silence(0)
				c.begin(p)
				p.run(10 * staleAfter)
				before := p.Verdict(0)
				_, known := p.DueIn(0)
				require.False(t, known)
				members()

				c.end(p)
				p.run(5 * time.Second)
				_, known = p.DueIn(0)
				require.True(t, known)
				require.Equal(t, before, p.Verdict(0))
				require.Contains(t, members(), 0)

				p.run(staleAfter)
				require.Empty(t, members(), "it is published only once")
			})
		})
	}
}

func TestAHeartbeatScannerInAManagerLeadsItsReconcilerToADeadMember(t *testing.T) {
	topic := bus.NewTopic("runners", itself[string])
	scanner, err := watchers.NewHeartbeatScanner(watchers.HeartbeatConfig[string]{
		Name: "runners", Members: topic, Tuning: watchers.Tuning{Interval: 5 * time.Millisecond, Timeout: time.Minute},
	})
	require.NoError(t, err)
	fleet := scanner.Watch("runners", watchers.FleetConfig{MaxStale: intstr.FromInt32(1)})
	dead := watchers.Heartbeat{Signals: []watchers.Signal{{Beat: 1}}, StaleAfter: 20 * time.Millisecond, Grace: 20 * time.Millisecond}
	fleet.Report("dead", dead)
	fleet.Report("live", watchers.Heartbeat{Signals: []watchers.Signal{{}}, StaleAfter: time.Hour})

	var deleted atomic.Value
	observed := bustest.Observe(reconcile.TypedFunc[string](func(_ context.Context, name string) (reconcile.Result, error) {
		if v := fleet.Verdict(name); v.Due {
			deleted.Store(name)
		} else if v.Health == watchers.Stale {
			dead.Marked = true
			fleet.Report(name, dead)
		}
		return reconcile.Result{}, nil
	}))
	mgr := bustest.NewManager(t)
	require.NoError(t, mgr.Add(scanner))
	require.NoError(t, builder.TypedControllerManagedBy[string](mgr).Named("runners").WatchesRawSource(topic.Source("runners")).Complete(observed))
	bustest.Start(t, mgr)
	require.Eventually(t, func() bool { return deleted.Load() == "dead" }, time.Minute, time.Millisecond)

	_, err = bustest.Inject(t, topic, observed, "live")
	require.NoError(t, err)
	require.Equal(t, "dead", deleted.Load(), "a stray event deletes nothing")
}
