package machines

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

// fail answers one kind of call with err.
func (s *site) fail(op fakeprovider.Op, err error) {
	s.cloud.SetHook(func(_ context.Context, call fakeprovider.Call) error {
		if call.Op != op {
			return nil
		}
		return err
	})
}

// The controller's unit tests have the other kinds of fault, and the timing of the retries.
func TestAProviderFaultSurfacesAndRecovers(t *testing.T) {
	const reason = "ProviderForbidden"
	fault := providerapi.Errorf(providerapi.CodeForbidden, "no quota")
	s := parallelSite(t)
	s.fail(fakeprovider.Create, fault)
	s.addMachine("m", s.spec())
	m := s.await("m", "Launched", reason)
	assert.EqualValues(t, "Pending", m.Status.Phase)
	assert.Equal(t, reason, m.Condition("Ready").Reason)
	s.AwaitEvent("m", reason, "no quota")

	s.fail(fakeprovider.Delete, fault)
	s.await("m", "Launched", "Launched")
	s.remove(m)
	s.await("m", "InstanceDeleted", reason)
	assert.Equal(t, 1, s.cloud.Live())

	s.cloud.SetHook(nil)
	s.awaitGone(m)
	assert.Zero(t, s.cloud.Live())
	assert.Equal(t, 1, s.cloud.TotalLaunches())
}

func TestALostAnswerLaunchesNoDuplicate(t *testing.T) {
	s := parallelSite(t)
	s.cloud.SetHook(func(_ context.Context, call fakeprovider.Call) error {
		if call.Op == fakeprovider.Create && call.After {
			return providerapi.Errorf(providerapi.CodeInternal, "lost")
		}
		return nil
	})
	m := s.addMachine("m", s.spec())
	require.Empty(t, s.await("m", "Launched", "ProviderInternal").Status.InstanceID)
	s.Eventually("another try", func() bool { return s.cloud.Calls(fakeprovider.Create) > 1 })
	assert.Equal(t, 1, s.cloud.TotalLaunches())
	s.remove(m)
	s.awaitGone(m)
	assert.Zero(t, s.cloud.Live(), "an instance that was never recorded is deleted too")
}

// More calls hang than machines.workers, and none times out to free a worker.
func TestHungProvidersDelayNoOther(t *testing.T) {
	restart(t, watching+"machines: {workers: 4, providerTimeout: 25s}\n", func() {})
	defer restart(t, usual, func() {})
	healthy, hung := newSite(t), []*site{newSite(t), newSite(t), newSite(t)}
	var begun, ended atomic.Int32
	mended := make(chan struct{})
	for _, s := range hung {
		s.cloud.SetHook(func(ctx context.Context, call fakeprovider.Call) error {
			if call.Op == fakeprovider.Create && !call.After {
				begun.Add(1)
				defer ended.Add(1)
				select {
				case <-mended:
				case <-ctx.Done():
				}
			}
			return ctx.Err()
		})
		s.addSet("set", 3, s.spec())
	}
	healthy.Eventually("the calls to hang", func() bool { return begun.Load() >= 6 })
	m := healthy.launch("m", healthy.spec())
	healthy.remove(m)
	healthy.awaitGone(m)
	healthy.addMachine("unmanaged", v1alpha1.MachineSpec{})
	healthy.await("unmanaged", "Ready", "WaitingForAgent")
	assert.Zero(t, ended.Load(), "nothing waited for a call to time out")
	assert.EqualValues(t, 6, begun.Load(), "each provider gets half of machines.workers")
	close(mended)
	for _, s := range hung {
		s.awaitLaunched(3)
	}
}

func TestInvalidConfigBacksOff(t *testing.T) {
	s := parallelSite(t)
	s.fail(fakeprovider.Create, providerapi.Errorf(providerapi.CodeInvalid, "no such size"))
	set := s.addSet("set", 2, s.spec())
	failing := s.awaitSet("set", "ReplacementsFailing", "BackingOff")
	assert.Contains(t, failing.Status.Backoff.LastFailure, "no such size")
	s.AwaitEvent("set", "ReplacementsFailing", "no such size")

	began, before := time.Now(), s.cloud.Calls(fakeprovider.Create)
	s.across(4, fakeprovider.List, "one try at most in five seconds, after the batch in flight", func() bool {
		return s.cloud.Calls(fakeprovider.Create)-before <= 2+int(time.Since(began)/(5*time.Second))
	})
	s.cloud.SetHook(nil)
	s.Patch(set, `{"spec": {"template": {"spec": {"providerConfig": {"size": "small"}}}}}`)
	s.awaitSet("set", "ReplacementsFailing", "NoRepeatedFailures")
	s.awaitLaunched(2)
}
