package podcache

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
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
	// pods is the informer's own store. Every probe looks here, and a List through the cache costs ten times as much.
	pods toolscache.Indexer
}

// WatchNodeTrackers lets Locate use the node trackers in namespace. Call it before mgr starts.
func (c *Cache) WatchNodeTrackers(ctx context.Context, mgr manager.Manager, namespace string) (err error) {
	t := &nodeTrackers{namespace: namespace}
	byNode := toolscache.Indexers{indexByNode: func(pod any) ([]string, error) { return []string{pod.(*corev1.Pod).Spec.NodeName}, nil }}
	t.Cache, err = addCache(ctx, mgr, []string{namespace}, func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		if _, isPod := kind.(*corev1.Pod); !isPod {
			return newInformer(source, kind, resync, indexers)
		}
		informer := newInformer(source, kind, resync, byNode)
		t.pods = informer.GetIndexer()
		return informer
	}, map[client.Object]cache.ByObject{
		&corev1.Pod{}:       {Label: selector("app.kubernetes.io/name=" + hold.NodeTrackerName), Transform: trim},
		&appsv1.DaemonSet{}: {Field: fields.OneTermEqualSelector("metadata.name", hold.NodeTrackerName)},
	})
	c.trackers = t
	return err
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
	pods, err := t.pods.ByIndex(indexByNode, node)
	if err != nil {
		return netip.AddrPort{}, err
	}
	var best *corev1.Pod
	for _, stored := range pods {
		pod := stored.(*corev1.Pod)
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
