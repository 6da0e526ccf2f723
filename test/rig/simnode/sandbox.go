package simnode

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// sandbox is everything that exists on this machine for one pod.
type sandbox struct {
	name          cache.ObjectName
	uid           types.UID
	address       *loopback.Address
	started       metav1.Time
	trackerBinary string
	procDir       string
	resync        func()

	mu       sync.Mutex
	removed  bool
	unready  bool
	trackers map[string]*tracker // by container name
	leaders  []*process.Process  // started by Login or Spawn
	members  map[int]uint64      // start time by PID, for each link in procDir
}

func (n *Node) sandbox(name cache.ObjectName) *sandbox {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.sandboxes[name]
}

func (n *Node) allSandboxes() []*sandbox {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.sandboxes))
}

func (n *Node) ensureSandbox(pod *corev1.Pod) (_ *sandbox, err error) {
	name := cache.MetaObjectToName(pod)
	if box := n.sandbox(name); box != nil {
		return box, nil
	}
	box := &sandbox{
		name: name, uid: pod.UID, started: metav1.Now().Rfc3339Copy(), trackerBinary: n.tracker,
		resync:   func() { n.queue.Add(name) },
		trackers: map[string]*tracker{}, members: map[int]uint64{},
	}
	if box.procDir, err = newProcDir(n.dir); err != nil {
		return nil, err
	}
	if box.address, err = loopback.Reserve(); err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sandboxes[name] = box
	return box, nil
}

func (n *Node) removeSandbox(box *sandbox) {
	n.mu.Lock()
	delete(n.sandboxes, box.name)
	n.mu.Unlock()

	box.mu.Lock()
	defer box.mu.Unlock()
	box.removed = true
	for _, tracker := range box.trackers {
		tracker.kill()
	}
	box.killMembers(everyProcess)
	box.address.Release()
	_ = os.RemoveAll(box.procDir) // the control plane's Stop removes what is left
}

// inSandbox calls do with the pod's sandbox locked. A pod without a UID stands
// for whichever pod has its name now.
func (n *Node) inSandbox(pod *corev1.Pod, do func(*sandbox) error) error {
	name := cache.MetaObjectToName(pod)
	if box := n.sandbox(name); box != nil && (pod.UID == "" || pod.UID == box.uid) {
		box.mu.Lock()
		defer box.mu.Unlock()
		if !box.removed {
			return do(box)
		}
	}
	return fmt.Errorf("pod %s (UID %q) is not running on %s", name, pod.UID, n.Name)
}

// SetReady makes the pod's readiness probes fail, or pass again. Its processes
// keep running, and its status follows shortly.
func (n *Node) SetReady(pod *corev1.Pod, ready bool) error {
	return n.inSandbox(pod, func(box *sandbox) error {
		box.unready = !ready
		box.resync()
		return nil
	})
}
