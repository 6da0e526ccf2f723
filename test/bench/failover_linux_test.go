package bench

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

// BenchmarkFailover kills the leader among pods with sidecars, and logs in to a hundred of them while nobody leads.
func BenchmarkFailover(b *testing.B) {
	const logins = 100
	r, size := newRigOn(b, controlplane.Options{NoControllerManager: true}), largeSize(b)
	r.seed(b, 0, size/podsPerNamespace, "namespaces", seededNamespace)
	r.pods = make([]*corev1.Pod, size)
	r.seed(b, 0, size, "pods", func(i int) client.Object {
		pod := r.newPod(i)
		pod.UID = seededMeta(3, i, "", "").UID
		pod.Labels[hold.LabelPodUID], r.pods[i] = string(pod.UID), pod
		return pod
	})
	runRows(b, []row{{"sidecars/kill", func(b *testing.B) figures {
		r.runOperator(b)
		leader := r.operator
		r.startOperator(b)
		holder := func() (string, time.Time) {
			lease, err := r.cluster.Clientset.CoordinationV1().Leases(operatorproc.Namespace).Get(b.Context(), "holdfast", metav1.GetOptions{})
			require.NoError(b, err)
			return *lease.Spec.HolderIdentity, lease.Spec.AcquireTime.Time
		}
		first, _ := holder()
		leader.Kill()
		killed := time.Now()
		r.trackers.scripted.Store(new(script(func(pod int, w http.ResponseWriter, _ *http.Request) bool {
			if pod%(size/logins) == 0 {
				_, _ = w.Write(r.trackers.inUse)
			}
			return pod%(size/logins) == 0
		})))
		var counted []time.Time // when each budget was first seen
		waitFor(b, "every budget", func() bool {
			counted = append(counted, slices.Repeat([]time.Time{time.Now()}, r.budgetCount()-len(counted))...)
			return len(counted) >= logins
		})
		second, acquired := holder()
		require.NotEqual(b, first, second)
		return figures{
			"lease-s": acquired.Sub(killed).Seconds(), "median-s": counted[logins/2].Sub(acquired).Seconds(), "slowest-s": counted[logins-1].Sub(acquired).Seconds(),
		}
	}}})
}
