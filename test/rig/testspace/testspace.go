// Package testspace gives a test a namespace of its own on a control plane, and ways to wait on it.
package testspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
)

const (
	patience = 90 * time.Second
	tick     = 200 * time.Millisecond
)

// Space is one test's namespace. Its methods fail the test, so call them on the test's goroutine.
type Space struct {
	*testing.T
	Namespace string
	Cluster   *controlplane.ControlPlane
	// API acts as an admin, and knows holdfast's kinds.
	API client.Client
}

var (
	mu     sync.Mutex
	admins = map[*controlplane.ControlPlane]client.Client{}
)

// adminOf returns one client for each cluster, because every new client repeats discovery.
func adminOf(cluster *controlplane.ControlPlane) (client.Client, error) {
	mu.Lock()
	defer mu.Unlock()
	if admins[cluster] == nil {
		known := runtime.NewScheme()
		if err := errors.Join(scheme.AddToScheme(known), v1alpha1.AddToScheme(known)); err != nil {
			return nil, err
		}
		api, err := client.New(cluster.Config, client.Options{Scheme: known})
		if err != nil {
			return nil, err
		}
		admins[cluster] = api
	}
	return admins[cluster], nil
}

// New makes a namespace that lasts as long as the control plane. A test that fails logs its Events.
func New(t *testing.T, cluster *controlplane.ControlPlane) *Space {
	t.Helper()
	api, err := adminOf(cluster)
	require.NoError(t, err)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	require.NoError(t, api.Create(t.Context(), namespace))
	// Pods need it, and the controller manager may be late or absent.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "default"}}
	require.NoError(t, client.IgnoreAlreadyExists(api.Create(t.Context(), account)))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Kubectl(context.Background(), "-n", namespace.Name, "get", "events"))
		}
	})
	return &Space{T: t, Namespace: namespace.Name, Cluster: cluster, API: api}
}

// Eventually polls until done, which may use require. It gives up only on a call that began after the
// deadline, since a slow one may return what was true long ago.
func (s *Space) Eventually(what string, done func() bool) {
	s.Helper()
	deadline := time.Now().Add(patience)
	for pause := tick / 8; ; pause = min(2*pause, tick) {
		inTime := time.Now().Before(deadline)
		if done() {
			return
		}
		require.True(s, inTime, "gave up waiting for %s", what)
		time.Sleep(pause)
	}
}

// Throughout asserts that invariant holds for a while. Load can only make it pass, so follow it with
// proof that the thing does happen once its guard is lifted.
func (s *Space) Throughout(length time.Duration, what string, invariant func() bool) {
	s.Helper()
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(tick) {
		require.True(s, invariant(), what)
	}
}

// Create makes obj, in the namespace if its kind has one.
func (s *Space) Create(obj client.Object) {
	s.Helper()
	obj.SetNamespace(s.Namespace)
	require.NoError(s, s.API.Create(s.Context(), obj))
}

// Get reports whether the object exists.
func (s *Space) Get(name string, into client.Object) bool {
	s.Helper()
	err := s.API.Get(s.Context(), types.NamespacedName{Namespace: s.Namespace, Name: name}, into)
	require.NoError(s, client.IgnoreNotFound(err))
	return err == nil
}

// Patch applies a JSON merge patch.
func (s *Space) Patch(obj client.Object, patch string) {
	s.Helper()
	require.NoError(s, s.API.Patch(s.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// Apply passes YAML to kubectl apply, which does not default to the namespace.
func (s *Space) Apply(manifest string) {
	s.Helper()
	require.NoError(s, s.Cluster.Apply(s.Context(), manifest))
}

// Kubectl runs kubectl in the namespace.
func (s *Space) Kubectl(args ...string) string {
	s.Helper()
	out, err := s.Cluster.Kubectl(s.Context(), append([]string{"-n", s.Namespace}, args...)...)
	require.NoError(s, err)
	return out
}

// AwaitEvent waits for an Event on the named object, which is in the namespace or cluster-scoped.
func (s *Space) AwaitEvent(about, reason, containing string) {
	s.Helper()
	s.Eventually(fmt.Sprintf("a %s Event on %s that says %q", reason, about, containing), func() bool {
		var list eventsv1.EventList
		require.NoError(s, s.API.List(s.Context(), &list, client.MatchingFields{"regarding.name": about, "reason": reason}))
		return slices.ContainsFunc(list.Items, func(e eventsv1.Event) bool {
			return (e.Regarding.Namespace == "" || e.Regarding.Namespace == s.Namespace) && strings.Contains(e.Note, containing)
		})
	})
}
