//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	busyProbeAnnotation  = "holdfast.dev/busy-probe"
	unreachableCondition = "holdfast.dev/TrackerUnreachable"

	// gatedCell prints once, and then runs silently and with no CPU until something is written to /tmp/gate.
	gatedCell = `import os; os.mkfifo("/tmp/gate"); print("started", flush=True); open("/tmp/gate").read()`
)

func TestRunningJupyterCellSurvivesARollout(t *testing.T) {
	s := newSandbox(t)
	token := rand.Text()
	deployment := s.newJupyter(token)
	deployment.Spec.Replicas = new(int32(2))
	s.create(deployment)
	pod := &s.waitPods("jupyter", 2)[0]
	server := jupyterServer{s: s, pod: pod, port: "8888", token: token}

	server.startCell(gatedCell)
	s.waitHeldBy(pod, "a Jupyter kernel is running")
	requireOnlyProbesAreOpen(server)
	s.kubectl("rollout", "restart", "deployment/jupyter")
	s.waitRolledAround("jupyter", pod)
	server.waitKernel("busy")

	s.kubectl("exec", pod.Name, "--", "sh", "-c", "echo >/tmp/gate")
	server.waitKernel("idle")
	s.waitHeldBy(pod, "Jupyter was used recently")
	s.shortenIdleTimeout(pod)
	s.waitRolloutEnds("jupyter", pod)
}

// requireOnlyProbesAreOpen checks what the sample's configuration lets a caller with no token do.
func requireOnlyProbesAreOpen(server jupyterServer) {
	const quietly = "?no_track_activity=1"
	t, kernel := server.s.t, "kernels/"+server.waitKernel("busy")
	for _, resource := range []string{"kernels", "terminals", "status"} {
		reply := server.call(t, http.MethodGet, "/api/"+resource+quietly)
		assert.Equal(t, http.StatusOK, reply.status, resource)
		assert.Empty(t, reply.header.Values("Set-Cookie"), "a probe of %s was logged in", resource)
	}
	assert.NotEmpty(t, server.call(t, http.MethodGet, "/api/status?token="+server.token).header.Values("Set-Cookie"), "the token logs its owner in")
	for _, resource := range []string{"kernels", "contents" + quietly, "sessions" + quietly, kernel + quietly, kernel + "/channels" + quietly} {
		assert.Equal(t, http.StatusForbidden, server.call(t, http.MethodGet, "/api/"+resource).status, resource)
	}
	assert.Equal(t, http.StatusForbidden, server.call(t, http.MethodPost, "/api/terminals"+quietly).status)
}

func TestUnchangedJupyterWithATokenAndABasePath(t *testing.T) {
	s := newSandbox(t)
	token := rand.Text()
	deployment := s.newJupyter(token)
	deployment.Annotations = nil // The probe begins once the server listens, so that its first failure is the token.
	container := &deployment.Spec.Template.Spec.Containers[0]
	container.Args = []string{"jupyter", "server", "--ip=0.0.0.0", "--port=8889", "--ServerApp.base_url=/user/ann"}
	container.StartupProbe.TCPSocket.Port = intstr.FromInt32(8889)
	s.create(deployment)
	pod := &s.waitPods("jupyter", 1)[0]
	server := jupyterServer{s: s, pod: pod, port: "8889", base: "/user/ann", token: token}
	probe := func(value string) {
		s.kubectl("annotate", "--overwrite", "deployment/jupyter", busyProbeAnnotation+"="+value)
	}
	stop := s.recordPods()

	probe("jupyter:8889/user/ann")
	s.waitUnreachable(pod, "if Jupyter needs a token")
	// A failure is what might quote the URL.
	probe("jupyter:8889/user/bob?token=" + token)
	s.eventually("the server has been asked under the wrong base path", func(c *assert.CollectT) {
		require.Contains(c, s.query(c, "logs", pod.Name), "404 GET /user/bob/api/kernels")
	})
	probe("jupyter:8889/user/ann?token=" + token)
	s.eventually("the probe works", func(c *assert.CollectT) {
		var live corev1.Pod
		require.NoError(c, s.get(pod.Name, &live))
		require.False(c, hasCondition(&live, unreachableCondition))
	})

	// A fresh server is idle, and stays so although the webhook probes it for each delete.
	untouched := server.lastActivity()
	require.NoError(t, s.tryDelete(pod))
	require.Equal(t, untouched, server.lastActivity(), "Jupyter counted a probe as activity")

	// A running cell holds whatever the idle timeout, and a finished one only until that has passed.
	server.startCell(gatedCell)
	require.NotEqual(t, untouched, server.lastActivity())
	s.kubectl("annotate", "deployment/jupyter", "holdfast.dev/idle-timeout=1s")
	s.waitHeldBy(pod, "a Jupyter kernel is running")
	refusal := s.client.Delete(t.Context(), pod)
	s.requireDeleteRefusal(refusal)
	s.kubectl("exec", pod.Name, "--", "sh", "-c", "echo >/tmp/gate")
	s.waitFree(pod)

	for where, text := range map[string]string{
		"the refusal":        refusal.Error(),
		"a pod's status":     statusesOf(t, stop()),
		"the Events":         s.kubectl("get", "events", "-o", "yaml"),
		"the operator's log": s.kubectl("-n", operatorNamespace, "logs", "--selector", nameLabel+"="+operatorName, "--tail=-1"),
		"Jupyter's requests": s.kubectl("logs", pod.Name),
	} {
		assert.NotEmpty(t, text, where)
		assert.NotContains(t, text, token, where)
	}
}

func statusesOf(t *testing.T, history [][]corev1.Pod) string {
	var statuses []corev1.PodStatus
	for _, pods := range history {
		for _, pod := range pods {
			statuses = append(statuses, pod.Status)
		}
	}
	text, err := json.Marshal(statuses)
	require.NoError(t, err)
	return string(text)
}

func (s *sandbox) waitUnreachable(pod *corev1.Pod, advice string) {
	s.t.Helper()
	s.eventually("pod "+pod.Name+" says "+advice, func(c *assert.CollectT) {
		var live corev1.Pod
		require.NoError(c, s.get(pod.Name, &live))
		require.Contains(c, conditionOf(&live, unreachableCondition).Message, advice)
	})
}
