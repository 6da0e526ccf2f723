package signals

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/signal"
)

// pod makes a pod on the simulated node, and waits until it is ready.
func (s *space) pod(name string, labels text) *corev1.Pod {
	s.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.PodSpec{
		NodeName: node.Name, ShareProcessNamespace: new(true),
		Containers: []corev1.Container{{Name: "app", Image: "app:1"}, {Name: hold.SidecarName, Image: "holdfast:dev"}},
	}}
	s.Create(pod)
	s.Eventually(name+" to be ready", func() bool { return s.Get(name, pod) && podstatus.IsTrue(pod, corev1.PodReady) })
	return pod
}

func (s *space) awaitHeld(pod *corev1.Pod, held bool) {
	s.Helper()
	s.Eventually(fmt.Sprintf("%s to have Held=%t", pod.Name, held), func() bool {
		return s.Get(pod.Name, pod) && podstatus.IsTrue(pod, hold.ConditionHeld) == held
	})
}

func (s *space) evict(pod *corev1.Pod) error {
	return cluster.Clientset.PolicyV1().RESTClient().Post().AbsPath("/api/v1/namespaces", s.Namespace, "pods", pod.Name, "eviction").MaxRetries(0).
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: pod.Name}}).Do(s.Context()).Error()
}

func TestTheFreezeSampleHoldsPodsUntilItsWindowCloses(t *testing.T) {
	s := parallelSpace(t)
	pod := s.pod("web", text{"tier": "production", hold.LabelProtect: "all"})
	s.pod("not-opted-in", text{"tier": "production"})
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	// The window is moved to have opened on the hour, about a day ago.
	opened := time.Now().Add(-24 * time.Hour).Truncate(time.Hour).In(berlin)
	s.sample("signal/freeze.yaml", "0 22 * * 5", fmt.Sprintf("0 %d * * %d", opened.Hour(), opened.Weekday()))
	freeze := &v1alpha1.Signal{ObjectMeta: metav1.ObjectMeta{Name: "weekend-freeze"}}
	s.awaitHeld(pod, true)
	s.awaitCondition(freeze, v1alpha1.ConditionWarning, signal.ReasonNotOptedIn)
	assert.ErrorContains(t, s.evict(pod), "weekend-freeze")
	assert.ErrorContains(t, s.API.Delete(t.Context(), pod), "weekend-freeze")
	assert.Contains(t, s.holdfast("why pod/web"), "holdfast why signal/weekend-freeze")

	closes := time.Now().Add(3 * time.Second).Truncate(time.Second)
	s.Patch(freeze, fmt.Sprintf(`{"spec": {"schedule": {"duration": %q}}}`, closes.Sub(opened)))
	s.awaitHeld(pod, false)
	assert.False(t, time.Now().Before(closes))
	assert.Nil(t, podstatus.Condition(pod, hold.ConditionSignal))
	require.NoError(t, s.API.Delete(t.Context(), pod))
	s.remove(freeze.Name)
}

func TestTheRunnersSampleHoldsTheBusyOnesUntilTheUsualDeadline(t *testing.T) {
	s := parallelSpace(t)
	first, second := s.pod("runner-1", text{hold.LabelProtect: "true"}), s.pod("runner-2", text{hold.LabelProtect: "true"})
	busy := func(which int) { // The shape is that of GitHub's "List self-hosted runners for an organization".
		const runner = `{"id": %d, "name": "runner-%[1]d", "os": "linux", "status": "online", "busy": %t, "labels": [{"id": 5, "name": "self-hosted", "type": "read-only"}]}`
		s.answer(http.StatusOK, `{"total_count": 2, "runners": [`+fmt.Sprintf(runner, 1, which == 1)+", "+fmt.Sprintf(runner, 2, which == 2)+"]}")
	}
	busy(1)
	s.secret("github", "ghp_token")
	s.requireToken("ghp_token")
	s.sample("signal/runners.yaml", "https://api.github.com", "URL", "[runners]", "[NS]", "10s", "200ms")
	s.awaitHeld(first, true)
	s.awaitHeld(second, false)
	busy(2)
	s.awaitHeld(second, true)
	s.awaitHeld(first, false)
	s.Eventually("the eviction of the idle runner", func() bool { return s.evict(first) == nil })

	s.Kubectl("annotate", "pod", second.Name, hold.AnnotationDrainDeadline+"=3s")
	began := time.Now()
	s.Eventually("the eviction of the busy runner", func() bool {
		err := s.evict(second)
		require.True(t, err == nil || apierrors.IsTooManyRequests(err), err)
		return err == nil
	})
	assert.GreaterOrEqual(t, time.Since(began), 3*time.Second)
	s.AwaitEvent(second.Name, "Released", "the drain deadline passed")
	s.remove("busy-runners")
}

// It holds the one node, so it is not parallel.
func TestAHoldOnANodeHoldsItsPods(t *testing.T) {
	s := newSpace(t)
	pod := s.pod("dev", text{hold.LabelProtect: "true"})
	s.answer(http.StatusOK, `["`+node.Name+`"]`)
	s.signal(`target: {apiVersion: v1, kind: Node}, effect: {hold: true}`)
	s.awaitHeld(pod, true)
	assert.ErrorContains(t, s.evict(pod), "Signal "+s.Namespace)
	assert.Contains(t, s.holdfast("why node/"+node.Name), s.fill("Signal NS gives it a hold"))

	s.holdfast("release pod/dev")
	s.awaitHeld(pod, false)
	s.throughPolls("the release stands", func() bool { return s.Get(pod.Name, pod) && !podstatus.IsTrue(pod, hold.ConditionHeld) })
	s.remove("NS")
}

func TestTheDeleteSampleDeletesUnderThePolicysGuards(t *testing.T) {
	s := parallelSpace(t)
	s.sample("heartbeat/tunnel-crd.yaml")
	s.Kubectl("wait", "--for=condition=Established", "crd/tunnels.example.com")
	tunnel := &unstructured.Unstructured{}
	for _, name := range []string{"old", "exempt", "kept-1", "kept-2", "kept-3"} {
		require.NoError(t, tunnel.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "example.com/v1", "kind": "Tunnel", "metadata": {"name": %q}}`, name)))
		s.Create(tunnel)
	}
	s.Kubectl("annotate", "tunnel/exempt", "holdfast.dev/exempt=true")
	s.answer(http.StatusOK, `[{"namespace": "NS", "name": "old"}, {"namespace": "NS", "name": "exempt"}]`)
	s.sample("signal/delete.yaml", "https://inventory.example.com", "URL", "30s", "200ms", "10m", "2s", "5m", "2s")
	s.AwaitEvent("old", "MarkedForDeletion", "Decommissioned")
	s.Eventually("the deletion", func() bool { return !s.Get("old", tunnel) })
	s.throughPolls("the others stay", func() bool { return s.Get("exempt", tunnel) && s.Get("kept-1", tunnel) })
	s.remove("decommissioned")
}
