package watchers

import (
	"context"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
)

// hosts polls the host that each Service names. Only "gone" is Absent, and the value is the host that was probed.
type hosts struct {
	*Poller[reconcile.Request, *corev1.Service, string]
	mu     sync.Mutex
	listed []*corev1.Service
	probed []string
}

var webKey = reconcile.Request{NamespacedName: types.NamespacedName{Namespace: "dev", Name: "web"}}

func web(uid types.UID, version, host string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "dev", Name: "web", UID: uid, ResourceVersion: version},
		Spec:       corev1.ServiceSpec{ExternalName: host},
	}
}

func withHosts(t *testing.T, first *corev1.Service, test func(*testing.T, *hosts)) {
	synctest.Test(t, func(t *testing.T) {
		h := &hosts{}
		if first != nil {
			h.lists(first)
		}
		var err error
		h.Poller, err = NewPoller(Config[reconcile.Request, *corev1.Service, string]{
			Name: t.Name(), Topic: bus.NewObjectTopic[*corev1.Service](t.Name()), Tuning: Tuning{Interval: time.Hour},
			List: func(context.Context) ([]*corev1.Service, error) {
				h.mu.Lock()
				defer h.mu.Unlock()
				return h.listed, nil
			},
			Probe: func(_ context.Context, s *corev1.Service) (State, string, error) {
				time.Sleep(100 * time.Millisecond)
				h.mu.Lock()
				defer h.mu.Unlock()
				if h.probed = append(h.probed, s.Spec.ExternalName); s.Spec.ExternalName == "gone" {
					return Absent, "gone", nil
				}
				return Present, s.Spec.ExternalName, nil
			},
			DependsOn: func(s *corev1.Service) string { return s.Spec.ExternalName },
		})
		require.NoError(t, err)
		go func() { assert.NoError(t, h.Start(t.Context())) }()
		h.probes()
		test(t, h)
	})
}

func (h *hosts) lists(services ...*corev1.Service) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listed = services
}

// probes lets a second pass, and returns the hosts that were probed since its last call.
func (h *hosts) probes() (probed []string) {
	time.Sleep(time.Second)
	h.mu.Lock()
	defer h.mu.Unlock()
	probed, h.probed = h.probed, nil
	return probed
}

func TestAKeyOrANameStandsForTheKnownObject(t *testing.T) {
	for name, uid := range map[string]types.UID{"from an API server": "u", "from a fake client": ""} {
		t.Run(name, func(t *testing.T) {
			withHosts(t, web(uid, "1", "a"), func(t *testing.T, h *hosts) {
				named := web("", "", "")
				assert.Equal(t, "a", h.Get(named).Value)
				target, seen, known := h.Lookup(webKey)
				assert.True(t, known)
				assert.Equal(t, web(uid, "1", "a"), target)
				assert.Equal(t, h.Get(named), seen)

				h.PollNow(named)
				assert.Equal(t, []string{"a"}, h.probes())
				assert.True(t, h.PollKey(webKey))
				assert.Equal(t, "a", h.Refresh(t.Context(), named).Value)
				assert.Equal(t, []string{"a", "a"}, h.probes())
				h.Set(named, Absent, "a")
				assert.Equal(t, Absent, h.Get(target).State)
				assert.Len(t, maps.Collect(h.All()), 1)

				_, _, known = h.Lookup(reconcile.Request{})
				assert.False(t, known)
				assert.False(t, h.PollKey(reconcile.Request{}))
			})
		})
	}
}

func TestANameThatCameBeforeItsObjectGivesWayToIt(t *testing.T) {
	withHosts(t, nil, func(t *testing.T, h *hosts) {
		h.PollNow(web("", "", ""))
		h.probes()
		h.lists(web("u", "1", "a"))
		require.NoError(t, h.Sweep(t.Context()))
		assert.Equal(t, []string{"a"}, h.probes())
	})
}

func TestANameIsNeverProbedOnceWholeObjectsAreListed(t *testing.T) {
	withHosts(t, web("", "", "a"), func(t *testing.T, h *hosts) {
		h.PollNow(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "dev", Name: "unlisted"}})
		h.PollNow(web("", "", ""))
		assert.Equal(t, []string{"a"}, h.probes())
	})
}

func TestWhatCountsAsOnlyAName(t *testing.T) {
	named := &unstructured.Unstructured{}
	named.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Service"))
	named.SetName("web")
	assert.True(t, hasOnlyAName(named))
	named.Object["spec"] = map[string]any{}
	assert.False(t, hasOnlyAName(named))
	assert.False(t, hasOnlyAName(struct{ *corev1.Service }{web("", "", "")}))
	assert.False(t, hasOnlyAName("web"))
}

func TestRefreshProbesTheCopyThatItWasGiven(t *testing.T) {
	withHosts(t, web("u", "5", "gone"), func(t *testing.T, h *hosts) {
		h.Poller.mu.Lock()
		h.config.DependsOn = nil
		h.Poller.mu.Unlock()
		h.Tune(Tuning{Interval: time.Second, Rate: 0.1})
		for _, given := range []*corev1.Service{web("u", "6", "newer"), web("u", "5", "edited"), web("u", "4", "older"), web("", "", "made up")} {
			assert.Equal(t, given.Spec.ExternalName, h.Refresh(t.Context(), given).Value)
		}
		h.Tune(Tuning{Interval: time.Hour})
		h.probes()
	})
}

func TestTwoCopiesWithoutVersionsDoNotKeepReplacingEachOther(t *testing.T) {
	withHosts(t, web("u", "", "a"), func(t *testing.T, h *hosts) {
		for range 10 {
			h.Get(web("u", "", "b"))
			h.Get(web("u", "", "a"))
		}
		assert.Equal(t, []string{"b"}, h.probes())
	})
}

func TestAKeyStandsForTheLaterOfTwoObjects(t *testing.T) {
	withHosts(t, web("second", "20", "b"), func(t *testing.T, h *hosts) {
		h.PollNow(web("first", "9", "a"))
		target, _, _ := h.Lookup(webKey)
		assert.EqualValues(t, "second", target.UID)
		h.PollNow(web("third", "100", "c"))
		target, _, _ = h.Lookup(webKey)
		assert.EqualValues(t, "third", target.UID)
		h.probes()
	})
}

func TestAnEditedObjectIsUnknownAndProbedAtOnce(t *testing.T) {
	edited := web("u", "2", "b")
	for name, notice := range map[string]func(*hosts){
		"Get":     func(h *hosts) { h.Get(edited) },
		"PollNow": func(h *hosts) { h.PollNow(edited) },
		"List": func(h *hosts) {
			h.lists(edited)
			h.Tune(Tuning{Interval: time.Second})
			synctest.Wait()
			h.Tune(Tuning{Interval: time.Hour})
		},
	} {
		t.Run(name, func(t *testing.T) {
			withHosts(t, web("u", "1", "gone"), func(t *testing.T, h *hosts) {
				h.PollKey(webKey) // Its answer, about the old host, comes after the edit.
				time.Sleep(50 * time.Millisecond)
				events := h.Topic().Subscribe("test").Events(t.Context())
				notice(h)
				assert.Equal(t, edited, (<-events).Object)
				time.Sleep(60 * time.Millisecond)
				_, seen, _ := h.Lookup(webKey)
				assert.Zero(t, seen)
				assert.Zero(t, h.Get(edited))

				assert.Equal(t, edited, (<-events).Object)
				assert.Equal(t, "b", h.Get(edited).Value)
				assert.Equal(t, []string{"gone", "b"}, h.probes())
				assert.Empty(t, h.Dependents("gone"))
				assert.Equal(t, []*corev1.Service{edited}, h.Dependents("b"))
			})
		})
	}
}

func TestACopyFromBeforeAnEditDisturbsNothing(t *testing.T) {
	old, edited := web("u", "9", "gone"), web("u", "10", "b")
	withHosts(t, old, func(t *testing.T, h *hosts) {
		h.Get(edited)
		require.NoError(t, h.Sweep(t.Context()), "List lags behind")
		assert.Zero(t, h.Get(old))
		h.PollNow(old)
		h.Set(old, Absent, "gone")
		assert.NotContains(t, h.probes(), "gone")
		assert.Equal(t, Absent, h.Refresh(t.Context(), old).State)
		assert.Equal(t, "b", h.Get(edited).Value)

		require.NoError(t, h.Sweep(t.Context()), "or else etcd was restored")
		assert.Equal(t, Absent, h.Get(old).State)
		h.probes()
	})
}

func TestACallerMayGoOnToEditItsObject(t *testing.T) {
	withHosts(t, nil, func(t *testing.T, h *hosts) {
		own := web("u", "1", "a")
		h.PollNow(own)
		own.Spec.ExternalName = "scribbled"
		assert.Equal(t, []string{"a"}, h.probes())
	})
}

func TestListObjectsNamesAWrongListType(t *testing.T) {
	c := fake.NewClientBuilder().WithObjects(web("u", "1", "a")).Build()
	services, err := ListObjects[*corev1.Service](c, &corev1.ServiceList{})(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []*corev1.Service{web("u", "1", "a")}, services)
	_, err = ListObjects[*corev1.Pod](c, &corev1.ServiceList{})(t.Context())
	require.EqualError(t, err, "the items of a *v1.ServiceList are of type *v1.Service, not *v1.Pod")
}
