package scope

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Probed returns the pods that the TTYWatcher polls.
func (s *Scope) Probed(ctx context.Context) ([]*corev1.Pod, error) {
	if !s.settings.Get().Features.Holds {
		return nil, nil
	}
	pods, err := s.Pods(ctx, "")
	probed := make([]*corev1.Pod, len(pods))
	for i := range pods {
		probed[i] = &pods[i]
	}
	return probed, err
}

// Locate tells the TTYWatcher where to ask about pod.
func (s *Scope) Locate(ctx context.Context, pod *corev1.Pod) (watchers.TTYEndpoints, error) {
	m, err := s.Membership(ctx, pod)
	if err != nil {
		return watchers.TTYEndpoints{}, err
	}
	options := s.Options(pod, m)
	if options.Sidecar == "" {
		return watchers.TTYEndpoints{}, fmt.Errorf("the pod has no tracker: add the %s sidecar", hold.SidecarName)
	}
	address, err := hold.Address(pod, options.Port)
	return watchers.TTYEndpoints{Sidecar: address}, err
}
