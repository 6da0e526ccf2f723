package podcache

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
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
	cache.Cache
	namespace string
}

// WatchNodeTrackers lets Locate use the node trackers in namespace. Call it before mgr starts.
func (c *Cache) WatchNodeTrackers(ctx context.Context, mgr manager.Manager, namespace string) error {
	trackers, err := addCache(ctx, mgr, []string{namespace}, newInformer, map[client.Object]cache.ByObject{
		&corev1.Pod{}:       {Label: selector("app.kubernetes.io/name=" + hold.NodeTrackerName), Transform: trim},
		&appsv1.DaemonSet{}: {Field: fields.OneTermEqualSelector("metadata.name", hold.NodeTrackerName)},
	})
	if err != nil {
		return err
	}
	c.trackers = &nodeTrackers{Cache: trackers, namespace: namespace}
	return trackers.IndexField(ctx, &corev1.Pod{}, indexPodsByNode, nodeOf)
}

// Probed returns the pods that the TTYWatcher polls.
func (c *Cache) Probed(ctx context.Context) ([]*corev1.Pod, error) {
	if !c.settings.Get().Features.Holds {
		return nil, nil
	}
	pods, err := c.cachedPods(ctx)
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }), err
}

// cachedPods returns the cache's own objects where it can. List copies each Pod's struct, over a
// kilobyte, and the watcher would keep those copies from one sweep to the next.
func (c *Cache) cachedPods(ctx context.Context) ([]*corev1.Pod, error) {
	informer, err := c.main.GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return nil, err
	}
	if single, ok := informer.(toolscache.SharedInformer); ok {
		stored := single.GetStore().List()
		pods := make([]*corev1.Pod, len(stored))
		for i, obj := range stored {
			pods[i] = obj.(*corev1.Pod)
		}
		return pods, nil
	}
	// A cache of several namespaces has no one store.
	copies, err := c.Pods(ctx, "")
	pods := make([]*corev1.Pod, len(copies))
	for i := range copies {
		pods[i] = &copies[i]
	}
	return pods, err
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
	var pods corev1.PodList
	if err := t.List(ctx, &pods, client.MatchingFields{indexPodsByNode: node}, client.UnsafeDisableDeepCopy); err != nil {
		return netip.AddrPort{}, err
	}
	var best *corev1.Pod
	for i := range pods.Items {
		pod := &pods.Items[i]
		serving := pod.DeletionTimestamp == nil && podstatus.IsTrue(pod, corev1.PodReady)
		if pod.Status.PodIP != "" && !podstatus.Finished(pod) && (best == nil || serving) {
			best = pod
		}
	}
	if best != nil {
		return hold.Address(best, trackerapi.NodePort)
	}
	installed, err := get[appsv1.DaemonSet](ctx, types.NamespacedName{Namespace: t.namespace, Name: hold.NodeTrackerName}, t)
	if installed != nil {
		err = fmt.Errorf("DaemonSet %s has no running pod on node %s", hold.NodeTrackerName, node)
	}
	return netip.AddrPort{}, err
}
