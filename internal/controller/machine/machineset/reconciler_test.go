package machineset

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	k8sevents "k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

// tickingClock moves on by a second at each reading.
type tickingClock struct {
	clock.PassiveClock
	now time.Time
}

func (c *tickingClock) Now() time.Time {
	c.now = c.now.Add(time.Second)
	return c.now
}

type noBreakers struct{}

func (noBreakers) SetMaxStale(types.NamespacedName, *intstr.IntOrString) {}
func (noBreakers) Census(types.NamespacedName) (watchers.Census, bool) {
	return watchers.Census{}, true
}

func TestASetThatBacksOffEitherCreatesOrWakesUp(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	current := settings.Default()
	current.Features.Machines = true

	// The backoff ends just after the first reading of the clock, and then just before it.
	for _, elapsed := range []time.Duration{firstDelay - 1500*time.Millisecond, firstDelay - 500*time.Millisecond} {
		set := &v1alpha1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "set", UID: "set"}, Spec: v1alpha1.MachineSetSpec{MaxSurge: 1}}
		set.Status.Backoff = v1alpha1.Backoff{Failures: failingFrom, TemplateHash: templateHash(set.Spec.Template), LastFailureTime: v1alpha1.NewTimestamp(start)}
		api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(set).WithStatusSubresource(set).
			WithIndex(&v1alpha1.Machine{}, machine.BySet, func(client.Object) []string { return []string{"set"} }).Build()
		r := &reconciler{
			client: api, live: api, settings: settings.Fixed(current), monitor: noBreakers{}, clock: &tickingClock{now: start.Add(elapsed)},
			recorder: events.NewRecorder(&k8sevents.FakeRecorder{}, "Scale"), creates: rate.NewLimiter(rate.Inf, 1),
		}
		result, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(set)})
		require.NoError(t, err)
		created, err := machine.List(t.Context(), api)
		require.NoError(t, err)
		if left := firstDelay - elapsed - time.Second; left > 0 {
			assert.Empty(t, created, elapsed)
			assert.Equal(t, left, result.RequeueAfter, elapsed)
		} else {
			assert.Len(t, created, 1, elapsed)
		}
	}
}
