package mirrors

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

const busyMirror = `
apiVersion: holdfast.dev/v1alpha1
kind: StateMirror
metadata: {name: %[1]s-%[2]d}
spec:
  sources: [{apiVersion: test.example.com/v1, kind: Network, namespaces: [%[1]s], fields: [.status.state], references: .status.resources}]
  destination: {namespace: backups, kubeconfigSecretRef: {name: %[1]s, key: kubeconfig}}
`

// BenchmarkPeakMemory reports the operator's highest RSS while two mirrors of eight objects keep all
// of its workers busy. It should stay well below the Deployment's limit of 512 MiB.
func BenchmarkPeakMemory(b *testing.B) {
	// Each snapshot is just under the limit, and does not compress.
	b.Run("largest", func(b *testing.B) {
		peakMemory(b, "largest", 3, func(create func(client.Object)) map[string]any {
			var refs []string
			for i := range snapshot.MaxBytes>>20 - 1 {
				create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Data: map[string]string{"key": noise(768 << 10)}})
				refs = append(refs, "ConfigMap/"+strconv.Itoa(i))
			}
			return status(noise(700<<10), refs...)
		})
	})
	// Each object is 1.3 MiB of tiny maps, which take 40 times as much once decoded.
	b.Run("densest", func(b *testing.B) {
		peakMemory(b, "densest", 16, func(func(client.Object)) map[string]any {
			return map[string]any{"state": slices.Repeat([]any{map[string]any{"a": int64(1)}}, 170_000)}
		})
	})
}

// peakMemory runs until that many snapshots are stored.
func peakMemory(b *testing.B, name string, snapshots int, prepare func(create func(client.Object)) (status map[string]any)) {
	const mirrors, objects = 2, 8
	api, err := client.New(source.Config, client.Options{})
	require.NoError(b, err)
	require.NoError(b, v1alpha1.AddToScheme(api.Scheme()))
	create := func(obj client.Object) {
		obj.SetNamespace(name)
		require.NoError(b, api.Create(b.Context(), obj))
	}
	create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	state := prepare(create)
	for i := range objects {
		create(&unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "test.example.com/v1", "kind": "Network", "metadata": map[string]any{"name": strconv.Itoa(i)}, "status": state,
		}})
	}
	_, err = source.Kubectl(b.Context(), "create", "secret", "generic", name, "-n", operatorproc.Namespace, "--from-file=kubeconfig="+destination.Kubeconfig)
	require.NoError(b, err)

	for b.Loop() {
		operator.Kill() // The highest RSS is the process's, so it needs a new one.
		operator, err = operatorproc.Start(b.Context(), source, operatorproc.Options{})
		require.NoError(b, err)
		for i := range mirrors {
			require.NoError(b, source.Apply(b.Context(), fmt.Sprintf(busyMirror, name, i)))
		}
		require.Eventually(b, func() bool {
			metrics, err := operator.Metrics(b.Context())
			return err == nil && metrics.Select("holdfast_mirror_snapshots_written_total").Sum() >= float64(snapshots)
		}, 10*time.Minute, time.Second)
		process, err := procfs.NewProc(operator.PID())
		require.NoError(b, err)
		usage, err := process.NewStatus()
		require.NoError(b, err)
		b.ReportMetric(float64(usage.VmHWM)/(1<<20), "peak-MiB")
		require.NoError(b, api.DeleteAllOf(b.Context(), &v1alpha1.StateMirror{}))
	}
}
