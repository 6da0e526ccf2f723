package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
)

// guardedWorkload takes its namespace, API version and kind, and more fields for its spec and for its pod's.
const guardedWorkload = `
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s, labels: {holdfast.dev/protect: all}}}
---
apiVersion: %[2]s
kind: %[3]s
metadata: {namespace: %[1]s, name: app}
spec:
  %[4]s
  template:
    metadata: {labels: {app: app}}
    spec: {%[5]s shareProcessNamespace: true, containers: [{name: holdfast-tracker, image: holdfast}]}
`

// BenchmarkResume has each kind of removal refused for long enough that its controller backs off for minutes. It
// then logs out of the pods, and reports how long after its logout each pod is deleted, under default settings.
func BenchmarkResume(b *testing.B) {
	const refusedFor = 4 * time.Minute
	removals := map[string][]string{
		"deployment":  {"Deployment", "rollout", "restart", "deployment/app"},
		"statefulset": {"StatefulSet", "rollout", "restart", "statefulset/app"},
		"daemonset":   {"DaemonSet", "rollout", "restart", "daemonset/app"},
		"job":         {"Job", "patch", "job/app", "--patch", `{"spec": {"suspend": true}}`},
		"owner":       {"Deployment", "delete", "deployment/app"},
		"namespace":   {"Deployment", "delete", "namespace/namespace", "--wait=false"},
	}
	cluster, err := controlplane.Start(b.Context(), controlplane.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, cluster.Stop()) })
	node, err := simnode.Start(b.Context(), cluster, simnode.Options{})
	require.NoError(b, err)
	b.Cleanup(node.Stop)
	startOperator(b, cluster, operatorproc.Options{Webhooks: true})

	sessions, pods := map[string]*simnode.Session{}, map[string]*corev1.Pod{}
	for namespace, removal := range removals {
		manifest := fmt.Sprintf(guardedWorkload, namespace, "apps/v1", removal[0], "selector: {matchLabels: {app: app}}", "")
		if removal[0] == "Job" {
			manifest = fmt.Sprintf(guardedWorkload, namespace, "batch/v1", "Job", "", "restartPolicy: Never,")
		}
		require.NoError(b, cluster.Apply(b.Context(), manifest))
		podHas := func(condition corev1.PodConditionType) func() bool {
			return func() bool {
				list, err := cluster.Clientset.CoreV1().Pods(namespace).List(b.Context(), metav1.ListOptions{})
				require.NoError(b, err)
				if len(list.Items) == 1 {
					pods[namespace] = &list.Items[0]
				}
				return len(list.Items) == 1 && podstatus.IsTrue(&list.Items[0], condition)
			}
		}
		waitFor(b, "the pod", podHas(corev1.PodReady))
		sessions[namespace], err = node.Login(pods[namespace])
		require.NoError(b, err)
		waitFor(b, "the hold", podHas(hold.ConditionHeld))
		_, err = cluster.Kubectl(b.Context(), append([]string{"-n", namespace}, removal[1:]...)...)
		require.NoError(b, err)
	}
	time.Sleep(refusedFor)

	gone := func(pod *corev1.Pod) bool {
		now, err := cluster.Clientset.CoreV1().Pods(pod.Namespace).Get(b.Context(), pod.Name, metav1.GetOptions{})
		return apierrors.IsNotFound(err) || (err == nil && (now.UID != pod.UID || now.DeletionTimestamp != nil))
	}
	for namespace, pod := range pods {
		require.False(b, gone(pod), "the pod in %s was not held", namespace)
		sessions[namespace].Logout()
		began := time.Now()
		waitFor(b, "the pod in "+namespace+" to go", func() bool { return gone(pod) })
		b.ReportMetric(time.Since(began).Seconds(), namespace+"-s")
	}
	b.ReportMetric(0, "ns/op")
}
