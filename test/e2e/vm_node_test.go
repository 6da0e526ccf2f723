//go:build e2e && vm

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const defaultProfile = "cri-containerd.apparmor.d (enforce)"

// confinementOf returns the cgroup and the AppArmor profile of a container's first process, as the guest's kernel gives them.
func (s *sandbox) confinementOf(container corev1.ContainerStatus) (cgroup, profile string) {
	s.t.Helper()
	cgroup, profile, _ = strings.Cut(s.onGuest(fmt.Sprintf(
		"cd /proc/$(cat /run/containerd/io.containerd.runtime.v2.task/k8s.io/%s/init.pid); cat cgroup attr/current", idOf(container))), "\n")
	return cgroup, profile
}

func idOf(container corev1.ContainerStatus) string {
	return strings.TrimPrefix(container.ContainerID, "containerd://")
}

func TestGuestRunsSystemdOnCgroupV2(t *testing.T) {
	s := newSandbox(t)
	assert.Equal(t, "systemd\ncgroup2fs", s.onGuest("cat /proc/1/comm; stat --file-system --format=%T /sys/fs/cgroup"))
	t.Log(s.kubectl("get", "node", guestNode, "-o",
		"jsonpath={.status.nodeInfo['osImage', 'kernelVersion', 'containerRuntimeVersion', 'kubeletVersion']}"))
}

// Each class has its own place among the pod cgroups, and the trackers read a container's ID from that path.
func TestConfinedPodOfEachClassIsHeld(t *testing.T) {
	amounts := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("300m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
	classes := []struct {
		name, slice string
		resources   corev1.ResourceRequirements
	}{
		{"besteffort", "kubepods-besteffort.slice/kubepods-besteffort", corev1.ResourceRequirements{}},
		{"burstable", "kubepods-burstable.slice/kubepods-burstable", corev1.ResourceRequirements{Requests: amounts}},
		{"guaranteed", "kubepods", corev1.ResourceRequirements{Limits: amounts}},
	}
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		for _, class := range classes {
			pod := s.newPod(class.name)
			for i := range pod.Spec.Containers {
				pod.Spec.Containers[i].Resources = class.resources
			}
			s.create(pod)
			pod = s.waitReady(pod.Name)
			require.Equal(t, guestNode, pod.Spec.NodeName)
			for _, container := range pod.Status.ContainerStatuses {
				cgroup, profile := s.confinementOf(container)
				uid := strings.ReplaceAll(string(pod.UID), "-", "_")
				assert.Equal(t, fmt.Sprintf("0::/kubepods.slice/%s-pod%s.slice/cri-containerd-%s.scope", class.slice, uid, idOf(container)), cgroup)
				assert.Equal(t, defaultProfile, profile, "container %s", container.Name)
			}

			// The container has a cgroup namespace, so a sidecar sees other paths than the node tracker.
			command := s.start("exec", "-i", pod.Name, "-c", shellContainer, "--", "sh", "-c", "cat /proc/self/cgroup; read x")
			command.expect("0::/\r\n", 1)
			s.waitHeldBy(pod, `runs "sh" through exec`)
			session{command}.typeLine("")
			s.waitFree(pod)
			s.kubectl("delete", "pod", pod.Name, "--wait=false")
		}
	})
}

// startUnconfinedPod starts a pod whose shell has no AppArmor profile, like a privileged container. A sidecar keeps the default.
func (s *sandbox) startUnconfinedPod() *corev1.Pod {
	s.t.Helper()
	s.kubectl("label", "--overwrite", "namespace", s.namespace, "pod-security.kubernetes.io/enforce=privileged", "pod-security.kubernetes.io/warn-")
	pod := s.newPod("unconfined")
	shell := &pod.Spec.Containers[0]
	shell.SecurityContext = shell.SecurityContext.DeepCopy()
	shell.SecurityContext.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	s.eventually("admission knows the namespace's new level", func(c *assert.CollectT) { require.NoError(c, s.client.Create(s.t.Context(), pod)) })
	pod = s.waitReady(pod.Name)
	require.Equal(s.t, "unconfined", s.sh(pod, "cat /proc/self/attr/current"))
	return pod
}

func TestLoginUnderAnotherProfileHoldsThePod(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.startUnconfinedPod()
		s.waitFree(pod)
		shell := s.login(pod)
		s.waitHeld(pod)
		s.requireRefusal(s.evict(pod))
		if s.tracker == nodeTracker {
			shell.expect(warningMark, 1)
		} else { // The default profile keeps a sidecar from the descriptors of a process under any other.
			assert.Contains(t, s.waitEvent(pod, "WarningNotDelivered"), "pts/")
		}
		shell.logout()
		s.waitFree(pod)
	})
}

// It is exclusive because the kernel drops lines when another test causes many.
func TestSidecarsScansAddNoDenialToTheAuditLog(t *testing.T) {
	s := newExclusiveSandbox(t)
	pod := s.startPod("quiet") // The sidecar causes one denial as it starts, by asking for the sandbox's profile.
	_, cursor, _ := strings.Cut(s.onGuest("journalctl --quiet --lines=0 --show-cursor"), "cursor: ")
	s.sh(pod, "httpd -p 8000 -h /etc")
	shell := s.login(pod)
	shell.typeLine("nc 127.0.0.1 8000") // A new connection makes the sidecar search every process's descriptors.
	s.waitHeld(pod)
	s.requireRefusal(s.evict(pod))
	shell.expect(warningMark, 1)

	// The shell's own look at the sandbox shows that the profile is enforced, and that denials reach this log.
	s.sh(pod, "cat /proc/1/stat")
	log := fmt.Sprintf("journalctl --output=cat --after-cursor='%s' _TRANSPORT=kernel _TRANSPORT=audit", cursor)
	s.waitGuestPrints(`apparmor="DENIED".* comm="cat"`, log)
	assert.NotRegexp(t, `apparmor="DENIED".* comm="holdfast`, s.onGuest(log))
}
