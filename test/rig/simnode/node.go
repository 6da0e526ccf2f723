// Package simnode simulates a node for a test control plane, without root or
// containers. It plays scheduler and kubelet, and runs the real tracker and
// real terminals for its pods.
//
// Each pod has its own loopback address and its own view of /proc, a folder of
// links to its processes. Only tracker containers run; the others are just
// reported as running. An image whose name contains "broken" cannot be pulled,
// and one that contains "unready" runs but is never ready.
//
// Scheduling honours cordons, scheduling gates, schedulerName and
// nodeSelector, but not affinity, taints or resources. Deletion does not wait
// for the grace period.
package simnode

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/holdfast-operator/holdfast/test/rig/assets"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// IgnoreLabel hides a pod from every simulated node, whatever its value. It gets
// no binding, status or processes, and the test has to finish its deletion.
const IgnoreLabel = "simnode.holdfast.dev/ignore"

const workers = 4

// Options configure Start.
type Options struct {
	// Name is the Node's name, "node-1" by default.
	Name string
}

// Node is a running simulated node, safe for concurrent use.
type Node struct {
	// Name is the name of the Node object.
	Name string

	client  kubernetes.Interface
	dir     string
	tracker string
	pods    corelisters.PodLister
	queue   workqueue.TypedRateLimitingInterface[cache.ObjectName]
	log     process.Log
	cancel  context.CancelFunc
	running sync.WaitGroup
	// processes is the table that followProcesses read last. Nothing else uses it.
	processes processTable

	mu        sync.Mutex
	sandboxes map[cache.ObjectName]*sandbox
}

// Start builds the tracker, registers a Ready node and starts to run pods. ctx
// bounds only the start; the caller must call Stop.
func Start(ctx context.Context, cp *controlplane.ControlPlane, opts Options) (_ *Node, err error) {
	n := &Node{Name: cmp.Or(opts.Name, "node-1"), client: cp.Clientset, sandboxes: map[cache.ObjectName]*sandbox{}}
	if n.tracker, err = binaries.Build(ctx, "holdfast-tracker"); err != nil {
		return nil, err
	}
	if n.dir, err = os.MkdirTemp(cp.Dir, "node-"); err != nil {
		return nil, err
	}
	if err := n.register(ctx); err != nil {
		return nil, fmt.Errorf("register node %s: %w", n.Name, err)
	}

	pods := informers.NewSharedInformerFactoryWithOptions(n.client, 0, informers.WithTweakListOptions(func(list *metav1.ListOptions) {
		list.LabelSelector = "!" + IgnoreLabel
	})).Core().V1().Pods()
	n.pods = pods.Lister()
	if _, err := pods.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    n.enqueue,
		UpdateFunc: func(_, pod any) { n.enqueue(pod) },
		DeleteFunc: n.enqueue,
	}); err != nil {
		return nil, err
	}
	n.queue = workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](10*time.Millisecond, time.Second))

	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	n.cancel = cancel
	n.running.Go(func() { pods.Informer().RunWithContext(life) })
	n.running.Go(func() { wait.UntilWithContext(life, n.followProcesses, 100*time.Millisecond) })
	for range workers {
		n.running.Go(func() { n.work(life) })
	}
	return n, nil
}

// Stop ends every pod's processes. The Node and Pod objects stay as they are.
func (n *Node) Stop() {
	n.cancel()
	n.queue.ShutDown()
	n.running.Wait()
	for _, box := range n.allSandboxes() {
		n.removeSandbox(box)
	}
}

// Logs returns the errors that the node met and retried.
func (n *Node) Logs() string { return n.log.String() }

func (n *Node) register(ctx context.Context) error {
	_, err := n.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{
			corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux",
		}},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: hostIP}},
			NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: "v" + assets.KubernetesVersion + "-simulated"},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "Simulated",
				LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			}},
		},
	}, metav1.CreateOptions{})
	return err
}

func (n *Node) enqueue(pod any) {
	if name, err := cache.DeletionHandlingObjectToName(pod); err == nil {
		n.queue.Add(name)
	}
}

func (n *Node) work(ctx context.Context) {
	for {
		name, shutdown := n.queue.Get()
		if shutdown || ctx.Err() != nil {
			return
		}
		if err := n.syncPod(ctx, name); err != nil {
			_, _ = fmt.Fprintf(&n.log, "%s: %v\n", name, err)
			n.queue.AddRateLimited(name)
		} else {
			n.queue.Forget(name)
		}
		n.queue.Done(name)
	}
}
