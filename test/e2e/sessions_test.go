//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestSSHLoginHoldsThePod(t *testing.T) {
	underBothTrackers(t, func(_ *testing.T, s *sandbox) {
		pod := s.startPod("bastion")
		s.sh(pod, "start-sshd")

		// The client has no terminal, so the only one in the pod is the one that sshd opens.
		ssh := s.start("exec", pod.Name, "-c", shellContainer, "--",
			"ssh", "-tt", "self", "tty; until [ -e /tmp/logout ]; do sleep 0.2; done")
		ssh.expect("/dev/pts/", 1)
		s.waitHeld(pod)
		s.requireEvictionRefused(pod)

		s.sh(pod, "touch /tmp/logout")
		ssh.wait()
		s.waitFree(pod)
	})
}

func TestTmuxPaneHoldsThePodButItsServerDoesNot(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.newPod("tmux")
		pod.Annotations = map[string]string{workAnnotation: "terminal"} // The test's own commands are execs.
		s.create(pod)
		pod = s.waitReady(pod.Name)
		s.sh(pod, `tmux start-server \; set-option -g exit-empty off`)

		// A pane is a terminal, attached or not. The release that follows shows that the operator has
		// probed the pod again, when only the server was left.
		s.sh(pod, `tmux new-session -d -s work`)
		s.waitHeld(pod)
		s.requireEvictionRefused(pod)
		s.sh(pod, `tmux kill-session -t work`)
		s.waitFree(pod)

		require.Equal(t, "tmux: server", s.sh(pod, `cat /proc/$(tmux display-message -p '#{pid}')/comm`))
		require.NoError(t, s.tryEviction(pod))
	})
}

func TestContainersOwnTerminalIsNoLogin(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.newPod("console")
		shell := &pod.Spec.Containers[0]
		shell.TTY, shell.Stdin = true, true
		shell.Command = []string{"sh", "-c", "tty >/tmp/tty; sleep 3600; exit"}
		s.create(pod)
		pod = s.waitReady(pod.Name)
		require.Contains(t, s.sh(pod, "until [ -s /tmp/tty ]; do sleep 0.1; done; cat /tmp/tty"), "/dev/pts/")

		// A real login beside it counts, and the release shows that the other terminal does not.
		login := s.login(pod)
		s.waitHeld(pod)
		login.logout()
		s.waitFree(pod)
		require.NoError(t, s.tryEviction(pod))
	})
}

// shortenIdleTimeout is for a pod that is held already, so that the test cannot miss the hold.
func (s *sandbox) shortenIdleTimeout(pod *corev1.Pod) {
	s.t.Helper()
	s.kubectl("annotate", "pod", pod.Name, "holdfast.dev/idle-timeout=6s")
}

func TestShellOfAKilledClientStopsHolding(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.startPod("abandoned")
		shell := s.login(pod)
		// Some runtimes hang up or close the input when the client goes, and others leave the shell be.
		shell.typeLine("trap '' HUP; set -o ignoreeof; echo $$ >/tmp/pid; echo answer=$((6 * 7))")
		shell.expect("answer=42", 1)
		s.waitHeld(pod)
		require.NoError(t, shell.kill())

		s.shortenIdleTimeout(pod)
		s.waitFree(pod)
		require.NoError(t, s.tryEviction(pod))
		assert.Contains(t, s.sh(pod, "readlink /proc/$(cat /tmp/pid)/fd/0"), "/dev/pts/", "the shell should be idle, not gone")
	})
}

func TestTmuxClockStopsHoldingUntilSomeoneTypes(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.startPod("clock")
		shell := s.login(pod)
		shell.typeLine(`tmux new-session \; set status-interval 1 \; set status-right %T \; clock-mode`)
		shell.expect("[0]", 1)
		s.waitHeld(pod)

		s.shortenIdleTimeout(pod)
		s.waitFree(pod)
		require.NoError(t, s.tryEviction(pod))
		drawn := len(shell.output.String())
		s.eventually("the clock ticks on", func(c *assert.CollectT) { require.Greater(c, len(shell.output.String()), drawn) })

		s.eventually("typing holds the pod again", func(c *assert.CollectT) {
			_, err := shell.terminal.WriteString(" ")
			require.NoError(c, err)
			require.Len(c, s.budgets(c, pod), 1)
		})
	})
}

func TestBuildKeepsHoldingWithNoKeystrokes(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.startPod("build")
		// As in a real build, the work is done by short-lived children. It prints nothing for 15 s.
		s.sh(pod, `cat >/tmp/build <<'END'
end=$(($(date +%s) + 15))
step() { head -c 500000 /dev/urandom | gzip >/dev/null; }
while [ $(date +%s) -lt $end ]; do step; done
echo linking
until [ -e /tmp/done ]; do step; done
END`)
		shell := s.login(pod)
		s.waitHeld(pod)
		stop := s.recordPods()
		shell.typeLine("sh /tmp/build")
		s.shortenIdleTimeout(pod)

		shell.expect("linking", 1)
		s.requireEvictionRefused(pod)
		for _, pods := range stop() {
			require.True(t, hasCondition(&pods[0], heldCondition), "released during the build: %v", pods[0].Status.Conditions)
		}

		s.sh(pod, "touch /tmp/done")
		s.waitFree(pod)
	})
}

func TestDetachedCommandHoldsForItsLife(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.newPod("batch")
		pod.Annotations = map[string]string{"holdfast.dev/idle-timeout": "1s"} // This must not apply to a command.
		tools := []corev1.VolumeMount{{Name: "tools", MountPath: "/tools"}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "tools", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		pod.Spec.Containers[0].VolumeMounts = tools
		pod.Spec.InitContainers = []corev1.Container{{
			Name: "install", Image: target.image, Command: []string{"/holdfast-tracker", "install", "/tools"},
			VolumeMounts: tools, SecurityContext: pod.Spec.Containers[0].SecurityContext,
		}}
		s.create(pod, s.newPod("control"))
		pod = s.waitReady(pod.Name)

		// The command uses no terminal and no CPU: it blocks on a pipe.
		s.sh(pod, "mkfifo /tmp/gate; setsid /tools/holdfast-tracker hold -- cat /tmp/gate </dev/null >/dev/null 2>&1 &")
		s.waitHeld(pod)

		// A shell that starts later loses its hold to the same timeout, so the command has outlasted it.
		control := s.waitReady("control")
		s.login(control)
		s.waitHeld(control)
		s.kubectl("annotate", "pod", control.Name, "holdfast.dev/idle-timeout=1s")
		s.waitFree(control)
		err := s.tryEviction(pod)
		s.requireRefusal(err)
		assert.ErrorContains(t, err, "cat")

		s.sh(pod, "echo >/tmp/gate")
		s.waitFree(pod)
		require.NoError(t, s.tryEviction(pod))
	})
}

// No key is pressed, so only the attach shows that someone is there.
func TestDebugContainerHoldsAndIsWarnedUntilItsShellExits(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.startPod("debugged")
		shell := session{s.start("debug", "-it", pod.Name, "--profile=restricted", "--image", pod.Spec.Containers[0].Image, "--image-pull-policy=IfNotPresent", "--", "sh")}
		s.waitHeld(pod)
		s.requireRefusal(s.evict(pod))
		shell.expect(warningMark, 1)

		late := s.login(pod)
		late.expect("wants pod "+s.namespace+"/"+pod.Name, 1)
		late.logout()
		shell.typeLine("exit 0")
		s.waitFree(pod)
	})
}
