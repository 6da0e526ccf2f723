package bench

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

const mirrorManifest = `
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: default, name: state}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: state}
subjects: [{kind: ServiceAccount, namespace: holdfast-system, name: holdfast}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: default, name: state}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]
---
apiVersion: holdfast.dev/v1alpha1
kind: StateMirror
metadata: {name: bench}
spec:
  sources: [{apiVersion: v1, kind: ConfigMap, namespaces: [default], fields: [.data]}]
  destination: {namespace: default, kubeconfigSecretRef: {name: far, key: kubeconfig}}
`

// BenchmarkMirror copies 1,000 objects of 2 KiB to a second API server, with the default settings. It
// changes 500 of them at 50 a second, timing each until a watch there shows its snapshot. Then it
// changes one 100 times without a pause, and counts the writes.
func BenchmarkMirror(b *testing.B) {
	const objects, changes, perSecond = 1000, 500, 50
	log.SetLogger(logr.Discard())
	ctx := b.Context()
	start := func() *controlplane.ControlPlane {
		cluster, err := controlplane.Start(ctx, controlplane.Options{NoControllerManager: true})
		require.NoError(b, err)
		b.Cleanup(func() { require.NoError(b, cluster.Stop()) })
		return cluster
	}
	near, far := start(), start()
	_, err := far.Kubectl(ctx, "apply", "-n", "default", "-k", "../../config/destination")
	require.NoError(b, err)
	operator := startOperator(b, near, operatorproc.Options{})
	file, err := far.ServiceAccountKubeconfig(ctx, "default", "holdfast-mirror")
	require.NoError(b, err)
	kubeconfig, err := os.ReadFile(file)
	require.NoError(b, err)
	_, err = near.Clientset.CoreV1().Secrets(operatorproc.Namespace).Create(ctx,
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "far"}, Data: map[string][]byte{"kubeconfig": kubeconfig}}, metav1.CreateOptions{})
	require.NoError(b, err)

	sources, serial := near.Clientset.CoreV1().ConfigMaps("default"), 0
	next := func(i int) *corev1.ConfigMap {
		serial++
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Data: map[string]string{"state": fmt.Sprint(serial, strings.Repeat("x", 2048))}}
	}
	change := func(i int) {
		_, err := sources.Update(ctx, next(i), metav1.UpdateOptions{})
		require.NoError(b, err)
	}
	for i := range objects {
		_, err := sources.Create(ctx, next(i), metav1.CreateOptions{})
		require.NoError(b, err)
	}

	stored, err := metadata.NewForConfigOrDie(far.Config).Resource(v1alpha1.GroupVersion.WithResource("statesnapshots")).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(b, err)
	defer stored.Stop()
	var storedAt sync.Map
	written := make(chan struct{}, 2*objects)
	go func() {
		for event := range stored.ResultChan() {
			if meta, ok := event.Object.(*metav1.PartialObjectMetadata); ok && event.Type != watch.Deleted {
				summary, _ := (&snapshot.Item{PartialObjectMetadata: *meta}).Summary()
				storedAt.Store(summary.Source.Name, time.Now())
				written <- struct{}{}
			}
		}
	}()
	await := func(writes int) {
		for range writes {
			select {
			case <-written:
			case <-time.After(time.Minute):
				b.Fatal("no snapshot was written for a minute:\n", operator.Tail())
			}
		}
	}
	began := time.Now()
	require.NoError(b, near.Apply(ctx, mirrorManifest))
	await(objects)
	firstCopy := time.Since(began)

	for b.Loop() {
		changedAt, pace := make([]time.Time, changes), time.NewTicker(time.Second/perSecond)
		for i := range changes {
			<-pace.C
			changedAt[i] = time.Now()
			change(i)
		}
		pace.Stop()
		b.ReportMetric(changes/time.Since(changedAt[0]).Seconds(), "changes/s")
		await(changes)
		delays := make([]float64, changes)
		for i := range changes {
			at, _ := storedAt.Load(strconv.Itoa(i))
			delays[i] = at.(time.Time).Sub(changedAt[i]).Seconds()
		}
		slices.Sort(delays)
		b.ReportMetric(delays[changes/2], "p50-s")
		b.ReportMetric(delays[changes*99/100], "p99-s")

		for range 100 {
			change(0)
		}
		await(1)
		time.Sleep(3 * time.Second) // For any further write to show.
		b.ReportMetric(float64(1+len(written)), "writes/burst")
		await(len(written))
	}
	b.ReportMetric(firstCopy.Seconds(), "first-copy-s")
}
