package simnode

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const hostIP = "127.0.0.1"

// status is what a kubelet would report. It keeps conditions that others own.
func (s *sandbox) status(pod *corev1.Pod) corev1.PodStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := *pod.Status.DeepCopy()
	ip := s.address.IP.String()
	status.PodIP, status.PodIPs = ip, []corev1.PodIP{{IP: ip}}
	status.HostIP, status.HostIPs = hostIP, []corev1.HostIP{{IP: hostIP}}
	status.StartTime = &s.started
	status.Phase = corev1.PodRunning

	ready := true
	report := func(containers []corev1.Container, init bool) (statuses []corev1.ContainerStatus) {
		for _, container := range containers {
			state := s.containerStatus(pod, container)
			if init && container.RestartPolicy == nil && state.State.Running != nil {
				complete(&state)
				state.Ready = true
			}
			if unpullable(pod) {
				status.Phase = corev1.PodPending
			}
			ready = ready && state.Ready
			statuses = append(statuses, state)
		}
		return statuses
	}
	status.InitContainerStatuses = report(pod.Spec.InitContainers, true)
	status.ContainerStatuses = report(pod.Spec.Containers, false)

	setCondition(&status, corev1.PodScheduled, true)
	setCondition(&status, corev1.PodInitialized, true)
	setCondition(&status, corev1.ContainersReady, ready)
	for _, gate := range pod.Spec.ReadinessGates {
		ready = ready && slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		})
	}
	setCondition(&status, corev1.PodReady, ready)
	return status
}

func (s *sandbox) containerStatus(pod *corev1.Pod, container corev1.Container) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Started: new(false)}
	tracker := s.trackers[container.Name]
	if tracker != nil {
		status.RestartCount = tracker.restarts
	}
	switch {
	case broken(container):
		status.State.Waiting = &corev1.ContainerStateWaiting{
			Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q", container.Image),
		}
	case unpullable(pod):
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	case tracker != nil && tracker.failure != nil:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: tracker.failure.Error()}
	default:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: s.started}
		status.ContainerID = fmt.Sprintf("simnode://%x", sha256.Sum256([]byte(string(s.uid)+container.Name)))
		status.Started = new(true)
		status.Ready = !s.unready && !strings.Contains(container.Image, "unready")
	}
	return status
}

func terminatedStatus(pod *corev1.Pod) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	status.Phase = corev1.PodFailed
	if pod.Status.Phase == corev1.PodRunning {
		status.Phase = corev1.PodSucceeded
	}
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range statuses {
			if statuses[i].State.Running != nil {
				complete(&statuses[i])
			}
		}
	}
	setCondition(&status, corev1.ContainersReady, false)
	setCondition(&status, corev1.PodReady, false)
	return status
}

func complete(status *corev1.ContainerStatus) {
	status.Ready, status.Started = false, new(false)
	status.State = corev1.ContainerState{
		Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: status.State.Running.StartedAt},
	}
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool) {
	want := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if holds {
		want.Status = corev1.ConditionTrue
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, want)
	} else if status.Conditions[i].Status != want.Status {
		status.Conditions[i] = want
	}
}

func broken(container corev1.Container) bool { return strings.Contains(container.Image, "broken") }

// unpullable reports whether an image is broken, in which case nothing in the pod runs.
func unpullable(pod *corev1.Pod) bool { return slices.ContainsFunc(allContainers(pod), broken) }

func allContainers(pod *corev1.Pod) []corev1.Container {
	return slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
}
