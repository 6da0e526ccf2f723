package podcache

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/apps"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/watchers"
)

// nodeTrackers caches the node tracker's DaemonSet and pods. Only pods in the operator's namespace
// count, so a tenant cannot pose as one.
type nodeTrackers struct {
	namespace  string
	pods       *Store[*corev1.Pod]
	daemonSets *Store[*appsv1.DaemonSet]
}

// WatchNodeTrackers lets Locate use the node trackers in namespace. Call it before mgr starts.
func (c *Cache) WatchNodeTrackers(ctx context.Context, mgr manager.Manager, namespace string) (err error) {
	c.trackers = &nodeTrackers{namespace: namespace}
	if c.trackers.pods, err = watchStore[*corev1.Pod](ctx, mgr, watched{
		kind: &corev1.Pod{}, namespaces: []string{namespace}, informer: trimmingInformer,
		options: cache.ByObject{Label: selector("app.kubernetes.io/name=" + hold.NodeTrackerName), Transform: trimTracker},
		indexes: toolscache.Indexers{indexByNode: indexBy(func(pod *corev1.Pod) string { return pod.Spec.NodeName })},
	}); err != nil {
		return err
	}
	c.trackers.daemonSets, err = watchStore[*appsv1.DaemonSet](ctx, mgr, watched{
		kind: &appsv1.DaemonSet{}, namespaces: []string{namespace}, informer: toolscache.NewSharedIndexInformer,
		options: cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", hold.NodeTrackerName)},
	})
	return err
}

// trimTracker keeps what tells whether and where a tracker serves.
func trimTracker(in any) (any, error) {
	if pod, ok := in.(*corev1.Pod); ok {
		trimPod(pod)
		pod.Labels, pod.OwnerReferences, pod.Status.ContainerStatuses = nil, nil, nil
		if !pod.Spec.HostNetwork {
			pod.Spec.Containers = nil
		}
	}
	return in, nil
}

// Locate says where to ask about pod: its sidecar, else its node's tracker, and its busy probe. An error says
// what cannot be seen, and whatever can still be asked is returned with it.
func (c *Cache) Locate(ctx context.Context, pod *corev1.Pod) (watchers.TTYEndpoints, error) {
	m, err := c.CachedMembership(ctx, pod)
	if err != nil {
		return watchers.TTYEndpoints{}, err
	}
	options := c.Options(pod, m)
	at := watchers.TTYEndpoints{IdleTimeout: options.IdleTimeout, Work: string(options.Work)}
	busyErr := apps.Locate(&at, c.apps, pod, options.BusyProbe)
	var nodeErr, sidecarErr error

	// A sidecar that cannot see the other containers is a last resort.
	sharing := hold.SharesProcesses(pod)
	if options.Sidecar == "" || !sharing {
		at.Node, nodeErr = c.trackers.on(ctx, pod.Spec.NodeName)
	}
	switch {
	case at.Node.IsValid():
	case options.Sidecar != "":
		at.Sidecar, sidecarErr = hold.Address(pod, options.Port)
		if !sharing && len(pod.Spec.Containers)+len(pod.Spec.InitContainers) > 1 {
			sidecarErr = errors.Join(sidecarErr, options.BlindSidecar())
		}
	case options.BusyProbe.Port == 0 && nodeErr == nil:
		sidecarErr = fmt.Errorf("the pod has no tracker: install the node tracker, or add the %s sidecar", hold.SidecarName)
	}
	return at, errors.Join(busyErr, nodeErr, sidecarErr)
}

// on returns the address of node's tracker, or the zero address if the DaemonSet is not installed.
// If it is, a node without its pod is an error: terminals there cannot be seen.
func (t *nodeTrackers) on(ctx context.Context, node string) (netip.AddrPort, error) {
	if t == nil {
		return netip.AddrPort{}, nil
	}
	if err := t.pods.awaitSync(ctx); err != nil {
		return netip.AddrPort{}, err
	}
	var best *corev1.Pod
	for _, pod := range t.pods.with(indexByNode, node) {
		serving := pod.DeletionTimestamp == nil && podstatus.IsTrue(pod, corev1.PodReady)
		if pod.Status.PodIP != "" && !podstatus.Finished(pod) && (best == nil || serving) {
			best = pod
		}
	}
	if best != nil {
		return hold.Address(best, trackerapi.NodePort)
	}
	installed, err := t.daemonSets.get(ctx, types.NamespacedName{Namespace: t.namespace, Name: hold.NodeTrackerName})
	if installed != nil {
		err = fmt.Errorf("DaemonSet %s has no running pod on node %s", hold.NodeTrackerName, node)
	}
	return netip.AddrPort{}, err
}
