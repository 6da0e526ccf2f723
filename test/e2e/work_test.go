//go:build e2e

package e2e

import (
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const workAnnotation = "holdfast.dev/work"

// waitHeldBy waits until the pod gives this reason for its hold. Any `kubectl exec` may hold it for a moment too.
func (s *sandbox) waitHeldBy(pod *corev1.Pod, reason string) {
	s.t.Helper()
	s.eventually("pod "+pod.Name+" is held because "+reason, func(c *assert.CollectT) {
		var live corev1.Pod
		require.NoError(c, s.get(pod.Name, &live))
		require.True(c, hasCondition(&live, heldCondition), "conditions: %v", live.Status.Conditions)
		require.Contains(c, conditionOf(&live, heldCondition).Message, reason)
	})
	s.requireEvictionRefused(pod)
}

func TestExecCopyAndPortForwardHoldThePod(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.startPod("tools")
		// The pod's own connection to its server, like the server itself, is no work.
		s.sh(pod, "truncate -s 64M /tmp/large; httpd -p 8000 -h /etc; setsid sh -c 'sleep 600 | nc 127.0.0.1 8000' </dev/null >/dev/null 2>&1 &")
		s.waitFree(pod)

		migration := s.start("exec", "-i", pod.Name, "-c", shellContainer, "--", "sh", "-c", "echo started; read x")
		migration.expect("started", 1)
		s.requireEvictionRefused(pod)
		s.waitHeldBy(pod, `runs "sh" through exec`)
		session{migration}.typeLine("")
		migration.wait()

		// The copy cannot finish, since nothing reads its destination. kubectl may lose the end of one that does.
		pipe := filepath.Join(t.TempDir(), "copy")
		require.NoError(t, syscall.Mkfifo(pipe, 0o600))
		s.start("cp", "-c", shellContainer, pod.Name+":/tmp/large", pipe)
		s.waitHeldBy(pod, `runs "tar" through exec`)
		s.sh(pod, "kill $(pidof tar)")
		s.waitFree(pod)

		forward := s.start("port-forward", "--address=127.0.0.1", pod.Name, ":8000")
		forward.expect("-> 8000", 1)
		conn, err := net.Dial("tcp", regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(forward.output.String()))
		require.NoError(t, err)
		s.waitHeldBy(pod, "forwards port 8000")
		require.NoError(t, conn.Close())
		s.waitFree(pod)
		require.NoError(t, s.tryEviction(pod))
	})
}

func TestSSHWithoutATerminalHoldsUntilOnlyKeepalivesAreLeft(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.newPod("editor")
		pod.Annotations = map[string]string{workAnnotation: "ssh", "holdfast.dev/idle-timeout": "4s"} // The client is an exec.
		s.create(pod)
		pod = s.waitReady(pod.Name)
		s.sh(pod, "start-sshd")
		s.waitFree(pod)

		editor := s.start("exec", "-i", pod.Name, "-c", shellContainer, "--", "ssh", "-T", "-o", "ServerAliveInterval=1", "self",
			"until [ -e /tmp/quiet ]; do echo output; sleep 0.5; done; read x; until [ -e /tmp/end ]; do echo again; sleep 0.5; done")
		editor.expect("output", 1)
		s.waitHeldBy(pod, "connected by ssh")
		s.sh(pod, "touch /tmp/quiet")
		s.waitFree(pod)

		session{editor}.typeLine("")
		s.waitHeldBy(pod, "connected by ssh")
		s.kubectl("annotate", "pod", pod.Name, "holdfast.dev/idle-timeout-")
		s.sh(pod, "touch /tmp/end")
		editor.wait()
		s.waitFree(pod)
		require.NoError(t, s.tryEviction(pod))
	})
}

func TestCPUAndConnectionsHoldThePodOnRequest(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.newPod("training")
		pod.Annotations = map[string]string{workAnnotation: "cpu,port:8000"}
		shell := &pod.Spec.Containers[0]
		shell.Command = []string{"httpd", "-f", "-p", "8000", "-h", "/etc"}
		shell.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8000)}}, PeriodSeconds: 1}
		s.create(pod)
		pod = s.waitReady(pod.Name)
		s.waitFree(pod)

		const detached = " </dev/null >/dev/null 2>&1 &"
		s.sh(pod, "setsid sh -c 'echo $$ >/tmp/job; exec md5sum /dev/zero'"+detached)
		s.sh(pod, "setsid sh -c 'echo $$ >/tmp/client; sleep 600 | nc 127.0.0.1 8000'"+detached)
		s.waitHeldBy(pod, "port 8000 has connections")
		s.sh(pod, "kill -TERM -$(cat /tmp/client)")
		s.waitHeldBy(pod, `"md5sum" uses the CPU`)
		s.sh(pod, "kill $(cat /tmp/job)")
		s.waitFree(pod)
		require.NoError(t, s.tryEviction(pod))
	})
}

func TestProbesAndHooksNeverHold(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.newPod("probed")
		command := func(script string) *corev1.ExecAction {
			return &corev1.ExecAction{Command: []string{"sh", "-c", script}}
		}
		shell := &pod.Spec.Containers[0]
		shell.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: command("sleep 4")}}
		// A probe is running nearly all the time, and the pod is ready only after five of them.
		shell.ReadinessProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: command("echo >>/tmp/probes; sleep 0.9; [ $(wc -l </tmp/probes) -ge 5 ]")},
			PeriodSeconds: 1, TimeoutSeconds: 30,
		}
		slices.Reverse(pod.Spec.Containers) // The kubelet starts no later container during the hook.
		stop := s.recordPods()
		s.create(pod)
		pod = s.waitReady(pod.Name)
		s.waitFree(pod)
		require.NoError(t, s.tryEviction(pod))
		for _, pods := range stop() {
			for i := range pods {
				require.False(t, hasCondition(&pods[i], heldCondition), "conditions: %v", pods[i].Status.Conditions)
			}
		}

		s.start("exec", pod.Name, "-c", shellContainer, "--", "sleep", "600")
		s.waitHeldBy(pod, `runs "sleep" through exec`)
	})
}

func TestTheCommandInAWarningAsksForMoreTime(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.startPod("late")
		shell := s.login(pod)
		s.waitHeld(pod)
		s.requireRefusal(s.evict(pod))
		shell.expect("; :)", 1)
		shell.typeLine(regexp.MustCompile(`\(printf .*\)`).FindString(shell.output.String()))
		assert.Equal(t, "30m", s.waitCondition(pod, "holdfast.dev/Extended").Message)
		shell.expect("time left", 2)
	})
}
