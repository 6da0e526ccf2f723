//go:build e2e && gvisor

package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const idleCondition = "holdfast.dev/Idle"

func TestGVisorPodWithALoginIsUnknownAndNeverIdle(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		stop := s.recordPods()
		pod := s.startUnderGVisor("terminal")
		why := map[tracker]string{sidecar: "the tracker is blind", nodeTracker: "sees none of the pod's containers"}
		s.eventually("the pod says why it is unknown", func(c *assert.CollectT) {
			var live corev1.Pod
			require.NoError(c, s.get(pod.Name, &live))
			require.Contains(c, conditionOf(&live, unreachableCondition).Message, why[s.tracker])
		})

		assert.NotContains(t, s.holdfast(t, "status", "-n", s.namespace, "--idle-for=1s"), pod.Name)

		// It is the webhook that notices this login.
		shell := s.login(pod)
		shell.typeLine(`echo terminal=$(cut -d ' ' -f 7 /proc/$$/stat).`)
		shell.expect("terminal=0.", 1)
		s.waitHeld(pod)
		s.requireEvictionRefused(pod)
		assert.Equal(t, "Unknown", s.waitCondition(pod, heldCondition).Reason)
		if s.tracker == sidecar {
			code, status := s.askSidecar(pod, http.Header{"Holdfast-Reads-Blind": {"1"}})
			require.Equal(t, http.StatusOK, code)
			assert.Empty(t, status["sessions"])
			assert.Contains(t, status["blind"], "gVisor")
			code, _ = s.askSidecar(pod, nil)
			assert.Equal(t, http.StatusInternalServerError, code, "an older operator would take an empty list for idle")
		}
		requireNeverIdle(t, stop())
	})
}

func TestGVisorPodIsHeldByACommandOrItsCPU(t *testing.T) {
	s := newSandbox(t)
	stop := s.recordPods()
	pod := s.startUnderGVisor("terminal,cpu")

	s.kubectl("exec", pod.Name, "-c", "holdfast-tracker", "--", "/holdfast-tracker", "install", "/tools")
	command := s.start("exec", "-i", pod.Name, "-c", shellContainer, "--", "/tools/holdfast-tracker", "hold", "--", "sh", "-c", "read x")
	s.waitHeldBy(pod, "under holdfast-tracker hold")
	session{command}.typeLine("")
	command.wait()

	s.sh(pod, "setsid sh -c 'echo $$ >/tmp/job; exec timeout 120 md5sum /dev/zero' </dev/null >/dev/null 2>&1 &")
	s.waitHeldBy(pod, `"md5sum" uses the CPU`)
	s.sh(pod, "kill $(cat /tmp/job)")
	s.waitHeldBy(pod, "the last known state stands")
	requireNeverIdle(t, stop())
}

// startUnderGVisor starts a pod that counts these kinds of work.
func (s *sandbox) startUnderGVisor(work string) *corev1.Pod {
	s.t.Helper()
	class := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, Handler: "runsc"}
	require.NoError(s.t, target.Create(s.t.Context(), class))
	s.cleanup(func(ctx context.Context) error { return target.Delete(ctx, class) })

	pod := s.newPod("sandboxed")
	pod.Spec.RuntimeClassName, pod.Annotations = &class.Name, map[string]string{workAnnotation: work}
	pod.Spec.Volumes = []corev1.Volume{{Name: "tools"}}
	for i := range pod.Spec.Containers {
		pod.Spec.Containers[i].VolumeMounts = []corev1.VolumeMount{{Name: "tools", MountPath: "/tools"}}
	}
	s.create(pod)
	s.deleteAtEnd("pod", pod.Name, "--force") // test/rig/cluster/runsc.sh says why it would never end.
	pod = s.waitReady(pod.Name)
	require.Contains(s.t, s.sh(pod, "dmesg"), "Starting gVisor")
	return pod
}

// askSidecar needs a route to the pod. The status is nil if the reply is not JSON.
func (s *sandbox) askSidecar(pod *corev1.Pod, header http.Header) (code int, status map[string]any) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+pod.Status.PodIP+":8080/status", nil)
	require.NoError(s.t, err)
	request.Header = header
	response, err := (&http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	require.NoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	_ = json.NewDecoder(response.Body).Decode(&status)
	return response.StatusCode, status
}

// requireNeverIdle passes over the time before the pod runs, in which it is idle indeed.
func requireNeverIdle(t *testing.T, history [][]corev1.Pod) {
	t.Helper()
	probed := false
	for _, pods := range history {
		for i := range pods {
			pod := &pods[i]
			if probed = probed || isReady(pod) && hasCondition(pod, unreachableCondition); probed {
				require.NotEqual(t, "Idle", conditionOf(pod, heldCondition).Reason, "conditions: %v", pod.Status.Conditions)
				require.False(t, hasCondition(pod, idleCondition), "conditions: %v", pod.Status.Conditions)
			}
		}
	}
	require.True(t, probed, "the pod was never unknown")
}
