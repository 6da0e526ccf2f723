// Package bench measures the operator binary against a real control plane, and the library beside the usual way of
// polling. Run it with `make bench`.
package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

const mebibyte = 1 << 20

func startCluster(b *testing.B) *controlplane.ControlPlane {
	b.Helper()
	cluster, err := controlplane.Start(b.Context(), controlplane.Options{
		NoControllerManager: true, APIServerFlags: []string{"--disable-admission-plugins=ServiceAccount"},
	})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, cluster.Stop()) })
	return cluster
}

func startOperator(b *testing.B, cluster *controlplane.ControlPlane, options operatorproc.Options) *operatorproc.Operator {
	b.Helper()
	operator, err := operatorproc.Start(b.Context(), cluster, options)
	require.NoError(b, err)
	b.Cleanup(operator.Kill)
	return operator
}

// residentMiB is the median of five readings, a second apart.
func residentMiB(b *testing.B, operator *operatorproc.Operator) float64 {
	b.Helper()
	process, err := procfs.NewProc(operator.PID())
	require.NoError(b, err)
	readings := make([]float64, 5)
	for i := range readings {
		time.Sleep(time.Second)
		status, err := process.NewStatus()
		require.NoError(b, err)
		readings[i] = float64(status.VmRSS) / mebibyte
	}
	slices.Sort(readings)
	return readings[2]
}

// BenchmarkUnrelatedPods compares the operator's RSS on an empty cluster with its RSS while 10,000
// pods and 5,000 Deployments that have not opted in are created, and after a restart among them. The
// operator watches the metadata of both.
func BenchmarkUnrelatedPods(b *testing.B) {
	for b.Loop() {
		cluster := startCluster(b)
		operator := startOperator(b, cluster, operatorproc.Options{})
		empty := residentMiB(b, operator)

		var creators errgroup.Group
		creators.SetLimit(16)
		for i := range 10_000 {
			creators.Go(func() error {
				pod := unrelatedPod(i)
				_, err := cluster.Clientset.CoreV1().Pods("default").Create(b.Context(), pod, metav1.CreateOptions{})
				if err == nil && pod.Labels != nil {
					_, err = cluster.Clientset.AppsV1().Deployments("default").Create(b.Context(), &appsv1.Deployment{
						ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Annotations: pod.Annotations},
						Spec: appsv1.DeploymentSpec{
							Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
							Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
						},
					}, metav1.CreateOptions{})
				}
				return err
			})
		}
		require.NoError(b, creators.Wait())
		running := residentMiB(b, operator)
		require.NoError(b, operator.Stop())
		restarted := residentMiB(b, startOperator(b, cluster, operatorproc.Options{}))

		b.ReportMetric(empty, "empty-MiB")
		b.ReportMetric(running/empty, "running/empty")
		b.ReportMetric(restarted/empty, "restarted/empty")
	}
}

func unrelatedPod(i int) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("other-%d", i), Annotations: map[string]string{"note": strings.Repeat("x", 1024)}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	if i%2 == 0 {
		pod.Labels = map[string]string{"statefulset.kubernetes.io/pod-name": pod.Name}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "other", UID: "other", Controller: new(true)}}
	}
	return pod
}
