// These tests of the control plane and of the simulated node share one cluster.
package suite_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
	"github.com/holdfast-operator/holdfast/test/rig/suite"
)

const patience, tick = 3 * time.Minute, 50 * time.Millisecond

var (
	cluster *controlplane.ControlPlane
	node    *simnode.Node
	pods    typedcorev1.PodInterface
)

func TestMain(m *testing.M) {
	suite.Main(m, 6, func(ctx context.Context, s *suite.Suite) (err error) {
		if cluster, node, err = s.ClusterWithNode(ctx); err == nil {
			pods = cluster.Clientset.CoreV1().Pods("default")
		}
		return err
	})
}

func TestEachTrackerSeesOnlyItsOwnPod(t *testing.T) {
	a, b := readyPod(t), readyPod(t)
	require.NotEqual(t, a.Status.PodIP, b.Status.PodIP)
	daemon, err := node.Spawn(a, exec.Command("sleep", "600"))
	require.NoError(t, err)
	session, err := node.Login(a)
	require.NoError(t, err)
	assert.Equal(t, []string{"sh"}, commands(t, a))
	assert.Empty(t, commands(t, b))

	require.NoError(t, session.Type("echo $((6*7))th; sleep 600 &\n"))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Contains(c, session.Output(), "42th")
		assert.ElementsMatch(c, []string{"sh", "sleep"}, commands(c, a))
	}, patience, tick)

	session.Logout()
	assert.Empty(t, commands(t, a))
	assert.False(t, daemon.Exited())
}

func TestDeletionEndsProcessesAndRemovesThePod(t *testing.T) {
	pod := readyPod(t)
	session, err := node.Login(pod)
	require.NoError(t, err)
	tracker, err := node.Tracker(pod)
	require.NoError(t, err)

	require.NoError(t, pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	require.Eventually(t, func() bool {
		_, err := pods.Get(t.Context(), pod.Name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	}, patience, tick)
	assert.True(t, tracker.Exited())
	<-session.Done()
	session.Logout()
	_, err = node.Login(pod)
	assert.ErrorContains(t, err, "is not running on node-1")
}

func TestTrackerFaults(t *testing.T) {
	pod := readyPod(t)
	require.NoError(t, node.FreezeTracker(pod))
	_, err := probe(pod, 300*time.Millisecond)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, node.ThawTracker(pod))
	assert.Empty(t, commands(t, pod))

	require.NoError(t, node.StopTracker(pod))
	require.NoError(t, node.SetReady(pod, false)) // proves that the pod is synced with the tracker down
	await(t, pod, func(pod *corev1.Pod) bool { return !isReady(pod) })
	_, err = probe(pod, patience)
	require.ErrorContains(t, err, "connection refused")
	require.NoError(t, node.StartTracker(t.Context(), pod))
	assert.Empty(t, commands(t, pod))

	tracker, err := node.Tracker(pod)
	require.NoError(t, err)
	tracker.Kill()
	await(t, pod, func(pod *corev1.Pod) bool { return pod.Status.ContainerStatuses[1].RestartCount == 2 })
	assert.Empty(t, commands(t, pod))
}

func TestConditionsOfOthersSurvive(t *testing.T) {
	pod := readyPod(t)
	patch := `{"status":{"conditions":[{"type":"example.com/Mine","status":"True"}]}}`
	_, err := pods.Patch(t.Context(), pod.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	require.NoError(t, err)
	require.NoError(t, node.SetReady(pod, false))
	pod = await(t, pod, func(pod *corev1.Pod) bool { return !isReady(pod) })
	assert.True(t, isTrue(pod, "example.com/Mine"))
}

func TestImageNamesDecideHowFarAPodGets(t *testing.T) {
	reported := func(pod *corev1.Pod) bool { return len(pod.Status.ContainerStatuses) > 0 }

	broken := await(t, create(t, "app:broken", nil), reported)
	assert.Equal(t, corev1.PodPending, broken.Status.Phase)
	assert.Equal(t, "ImagePullBackOff", broken.Status.ContainerStatuses[0].State.Waiting.Reason)
	assert.Nil(t, broken.Status.ContainerStatuses[1].State.Running)
	_, err := node.Tracker(broken)
	require.ErrorContains(t, err, "runs no tracker")

	unready := await(t, create(t, "app:unready", nil), reported)
	assert.Equal(t, corev1.PodRunning, unready.Status.Phase)
	assert.False(t, isReady(unready))
	assert.Empty(t, commands(t, unready))
}

func TestCordonAndIgnoreLabelKeepPodsOff(t *testing.T) {
	ignored := create(t, "app:1", map[string]string{simnode.IgnoreLabel: "true"})
	_, err := cluster.Kubectl(t.Context(), "cordon", node.Name)
	require.NoError(t, err)
	waiting := create(t, "app:1", nil)
	bound := func(pod *corev1.Pod) bool {
		pod, err := pods.Get(t.Context(), pod.Name, metav1.GetOptions{})
		return err == nil && pod.Spec.NodeName != ""
	}
	assert.Never(t, func() bool { return bound(waiting) }, time.Second, tick)

	_, err = cluster.Kubectl(t.Context(), "uncordon", node.Name)
	require.NoError(t, err)
	await(t, waiting, isReady)
	assert.False(t, bound(ignored))
}

func TestStatefulSetRollsOut(t *testing.T) {
	name := "web-" + strconv.FormatInt(time.Now().UnixNano(), 36)
	for _, image := range []string{"app:1", "app:2"} {
		require.NoError(t, cluster.Apply(t.Context(), fmt.Sprintf(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %[1]s}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      initContainers: [{name: setup, image: setup}, {name: holdfast-tracker, image: holdfast, restartPolicy: Always}]
      containers: [{name: app, image: %[2]q}]`, name, image)))
		_, err := cluster.Kubectl(t.Context(), "rollout", "status", "statefulset/"+name, "--timeout=2m")
		require.NoError(t, err, node.Logs())
		images, err := cluster.Kubectl(t.Context(), "get", "pods", "-l", "app="+name, "-o", "jsonpath={..containerStatuses[0].image}")
		require.NoError(t, err)
		assert.Equal(t, []string{image, image}, strings.Fields(images))
	}
}

func create(t *testing.T, image string, labels map[string]string) *corev1.Pod {
	t.Helper()
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "pod-", Labels: labels},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "app", Image: image},
			{Name: "sidecar", Image: "holdfast", Command: []string{"/holdfast-tracker"}, Ports: []corev1.ContainerPort{{ContainerPort: 18080}}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return pod
}

func readyPod(t *testing.T) *corev1.Pod {
	t.Helper()
	return await(t, create(t, "app:1", nil), isReady)
}

func await(t *testing.T, pod *corev1.Pod, done func(*corev1.Pod) bool) (latest *corev1.Pod) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var err error
		latest, err = pods.Get(t.Context(), pod.Name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.True(c, done(latest), "%v\n%s", latest.Status, node.Logs())
	}, patience, tick)
	return latest
}

func isReady(pod *corev1.Pod) bool { return isTrue(pod, corev1.PodReady) }

func isTrue(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

func commands(t require.TestingT, pod *corev1.Pod) (names []string) {
	status, err := probe(pod, patience)
	require.NoError(t, err)
	for _, process := range status.Processes {
		names = append(names, process.Command)
	}
	return names
}

func probe(pod *corev1.Pod, timeout time.Duration) (status trackerapi.Status, err error) {
	client := http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get("http://" + net.JoinHostPort(pod.Status.PodIP, "18080") + trackerapi.StatusPath)
	if err != nil {
		return status, err
	}
	defer func() { _ = resp.Body.Close() }()
	err = json.NewDecoder(resp.Body).Decode(&status)
	return status, err
}
