package machines

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

// plant adds instances with this cluster's tag and no Machine.
func (s *site) plant(uids ...string) {
	var system corev1.Namespace
	require.True(s, s.Get("kube-system", &system))
	for _, uid := range uids {
		s.cloud.Add(string(system.UID), providerapi.Instance{Machine: providerapi.Machine{UID: uid, Namespace: s.Namespace, Name: uid}})
	}
}

// outlastAnOrphan waits until another Provider has collected an orphan that is planted now. Any earlier
// orphan that nothing protects has been collected by then.
func (s *site) outlastAnOrphan() {
	s.Helper()
	control := newSite(s.T)
	control.plant("control")
	control.Eventually("the control to be collected", func() bool { return control.cloud.Live() == 0 })
}

func TestAnOrphanIsCollectedAfterItsGrace(t *testing.T) {
	s := parallelSite(t)
	s.launch("m", s.spec())
	s.cloud.Add("another-cluster", providerapi.Instance{Machine: providerapi.Machine{UID: "foreign"}})
	began := time.Now()
	s.plant("orphan")
	s.AwaitEvent(s.Namespace, "OrphanCollected", "orphan")
	assert.GreaterOrEqual(t, time.Since(began), 2*time.Second)
	assert.Equal(t, 2, s.cloud.Live())
}

func TestTooManyOrphansOpenTheBreaker(t *testing.T) {
	s := parallelSite(t)
	s.plant("a", "b", "c", "d")
	provider := s.awaitProvider("BreakerOpen", "TooManyOrphans")
	s.outlastAnOrphan()
	require.Equal(t, 4, s.cloud.Live())
	s.Patch(provider, `{"spec": {"maxOrphans": "100%"}}`)
	s.Eventually("the collection", func() bool { return s.cloud.Live() == 0 })
}

func TestABadListingDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, firstPageWorks := range map[string]bool{"failed": false, "partial": true} {
		t.Run(name, func(t *testing.T) {
			s := parallelSite(t)
			s.addSet("set", 2, s.spec())
			names := s.awaitLaunched(2)
			s.cloud.SetPageSize(1)
			s.cloud.SetHook(func(_ context.Context, call fakeprovider.Call) error {
				if call.Op == fakeprovider.List && (call.PageToken != "" || !firstPageWorks) {
					return providerapi.Errorf(providerapi.CodeInternal, "no page")
				}
				return nil
			})
			s.plant("0") // It sorts first, so it is on the page that works.
			s.awaitProvider("Ready", "ProviderInternal")
			s.outlastAnOrphan()
			require.Zero(t, s.cloud.Calls(fakeprovider.Delete))
			s.cloud.SetHook(nil)
			s.Eventually("the orphan to go", func() bool { return s.cloud.Live() == 2 })
			assert.Equal(t, names, s.awaitLaunched(2))
		})
	}
}

func TestARequiredProviderStays(t *testing.T) {
	s := parallelSite(t)
	s.awaitProvider("Required", "Unused")
	m := s.launch("m", s.spec())
	provider := s.awaitProvider("Required", "InUse")
	s.remove(provider)
	s.awaitProvider("Required", "InUse")
	late := s.addMachine("late", s.spec())
	s.await("late", "Launched", "ProviderDeleted")
	s.remove(late)
	s.awaitGone(late)
	assert.True(t, s.exists(provider))
	s.remove(m)
	s.awaitGone(m, provider)
	assert.Zero(t, s.cloud.Live())

	// Nothing that was kept for the old Provider gets in the way of a new one with its name.
	s.Create(&v1alpha1.Provider{ObjectMeta: metav1.ObjectMeta{Name: provider.Name}, Spec: provider.Spec})
	s.launch("again", s.spec())
}

func TestADeletedProviderCollectsItsOrphansFirst(t *testing.T) {
	s := parallelSite(t)
	provider := s.awaitProvider("Required", "Unused")
	s.plant("a", "b") // So shortly before the deletion that the last listing hardly has them.
	s.remove(provider)
	s.awaitProvider("Required", "HasOrphans")
	s.awaitProvider("BreakerOpen", "TooManyOrphans")

	s.fail(fakeprovider.List, providerapi.Errorf(providerapi.CodeInternal, "down"))
	s.awaitProvider("Ready", "ProviderInternal")
	s.Patch(provider, `{"spec": {"maxOrphans": "100%"}}`)
	s.awaitProvider("Required", "HasOrphans")
	assert.Equal(t, 2, s.cloud.Live())
	s.cloud.SetHook(nil)
	s.awaitGone(provider)
	assert.Zero(t, s.cloud.Live())
}

func TestAnEmptyProviderThatIsDownCanBeDeleted(t *testing.T) {
	s := parallelSite(t)
	s.fail(fakeprovider.List, providerapi.Errorf(providerapi.CodeInternal, "down"))
	provider := s.awaitProvider("Ready", "ProviderInternal")
	s.remove(provider)
	s.awaitGone(provider)
}

func TestAProviderServesOnlyAllowedNamespaces(t *testing.T) {
	s := parallelSite(t)
	provider := s.awaitProvider("Required", "Unused")
	s.Patch(provider, `{"spec": {"allowedNamespaces": ["other"]}}`)
	s.awaitProvider("Required", "Unused")
	s.addMachine("m", s.spec())
	refused := s.addMachine("refused", s.spec())
	s.await("m", "Launched", "NamespaceNotAllowed")
	s.await("refused", "Launched", "NamespaceNotAllowed")
	s.remove(refused)
	s.awaitGone(refused)
	assert.Zero(t, s.cloud.Calls(fakeprovider.Create)+s.cloud.Calls(fakeprovider.Get))
	s.Patch(provider, `{"spec": {"allowedNamespaces": ["*"]}}`)
	s.await("m", "Launched", "Launched")
}

func TestSteadyStateWritesNothing(t *testing.T) {
	s := parallelSite(t)
	s.addSet("set", 2, s.spec())
	names := s.awaitLaunched(2)
	m, _ := s.launchNode("m", s.spec())
	for _, name := range append(names, "m") {
		s.beat(name)
	}
	s.awaitSet("set", "Ready", "AllReady")
	s.awaitSet("set", "BreakerOpen", "WithinMaxStale")
	s.await("m", "Ready", "Healthy")
	s.Eventually("the Provider's counts", func() bool {
		status := s.awaitProvider("BreakerOpen", "WithinMaxOrphans").Status
		return status.Machines == 3 && status.Instances == 3
	})

	var mu sync.Mutex
	var last write
	quietFrom := s.cloud.Calls(fakeprovider.List)
	s.onWrite(func(_ context.Context, w write, _ bool) error {
		if w.mentions(s.Namespace) || w.mentions(string(m.UID)) {
			mu.Lock()
			defer mu.Unlock()
			last, quietFrom = w, s.cloud.Calls(fakeprovider.List)
		}
		return nil
	})
	// A write from before may still be on its way, but one for each poll or heartbeat would never end.
	s.Eventually("seven polls without a write", func() bool {
		mu.Lock()
		defer mu.Unlock()
		if last.path != "" {
			t.Log(last.method, last.path)
			last = write{}
		}
		return s.cloud.Calls(fakeprovider.List) >= quietFrom+7
	})
}
