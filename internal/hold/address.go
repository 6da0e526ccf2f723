package hold

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Address returns where port is reached on pod. The host is always the pod's own IP, so no annotation
// can aim the operator elsewhere. A pod on the host network shares that IP with everything on its
// node, and may name only a port that one of its containers declares.
func Address(pod *corev1.Pod, port int) (netip.AddrPort, error) {
	ip, err := netip.ParseAddr(pod.Status.PodIP)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("the pod has no usable IP: %w", err)
	}
	declared := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return int(p.ContainerPort) == port })
	}
	if pod.Spec.HostNetwork && !anyContainer(pod, declared) {
		return netip.AddrPort{}, fmt.Errorf("the pod is on the host network and no container declares port %d: add it under ports", port)
	}
	return netip.AddrPortFrom(ip, uint16(port)), nil
}

// URL returns where e is reached on pod, or "" for the zero Endpoint.
func (e Endpoint) URL(pod *corev1.Pod) (string, error) {
	if e.Port == 0 {
		return "", nil
	}
	address, err := Address(pod, e.Port)
	if err != nil {
		return "", err
	}
	return "http://" + address.String() + e.Path, nil
}
