package watchers

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

const (
	// keepReply is how long a node's reply is kept for the remaining pods of the same sweep.
	keepReply = time.Minute
	// keepAsking is how long a pod is named in its node's requests after its last probe.
	keepAsking = 15 * time.Minute
)

// nodeRequests shares one request among all the pods of a node. A probe takes any reply that was
// requested after the probe itself was, so a sweep costs one request and a live probe is never stale.
// Each request names all the node's pods that were probed before, so only a new or changed pod needs another.
type nodeRequests struct {
	client *trackerclient.Client

	mu    sync.Mutex
	nodes map[netip.AddrPort]*nodeState
}

type nodeState struct {
	latest *nodeRequest // nil after keepReply
	pods   map[types.UID]askedPod
	expiry *time.Timer
}

type askedPod struct {
	trackerapi.PodRequest
	probed time.Time
}

type nodeRequest struct {
	began time.Time
	done  chan struct{}
	reply nodeReply
}

func newNodeRequests(client *trackerclient.Client) *nodeRequests {
	return &nodeRequests{client: client, nodes: map[netip.AddrPort]*nodeState{}}
}

// sessions may return some sessions together with an error.
func (n *nodeRequests) sessions(ctx context.Context, node netip.AddrPort, pod *corev1.Pod, counts work.List) (trackerReport, error) {
	request := n.join(ctx, node, podRequest(pod, counts))
	select {
	case <-request.done:
		return request.reply.about(pod)
	case <-ctx.Done():
		return trackerReport{}, context.Cause(ctx)
	}
}

func (n *nodeRequests) join(ctx context.Context, node netip.AddrPort, pod trackerapi.PodRequest) *nodeRequest {
	n.mu.Lock()
	defer n.mu.Unlock()
	state, now := n.nodes[node], time.Now()
	if state == nil {
		state = &nodeState{pods: map[types.UID]askedPod{}}
		n.nodes[node] = state
	}
	if named := state.name(pod, now); named && state.latest != nil && !state.latest.began.Before(requestedAt(ctx)) {
		return state.latest
	}
	request := &nodeRequest{began: now, done: make(chan struct{})}
	state.latest = request
	n.expire(node, state)
	pods := state.asked(now)

	// Other pods depend on the request, so it keeps this probe's deadline but not its cancellation.
	deadline, _ := ctx.Deadline()
	shared, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	go func() {
		defer close(request.done)
		defer cancel()
		request.reply = askNode(shared, n.client, node, pods)
	}()
	return request
}

// expire drops the node's latest reply after keepReply, and the node after keepAsking, unless a request follows.
func (n *nodeRequests) expire(node netip.AddrPort, state *nodeState) {
	if state.expiry != nil {
		state.expiry.Stop()
	}
	request := state.latest
	state.expiry = time.AfterFunc(keepReply, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if state.latest != request {
			return
		}
		state.latest = nil
		state.expiry = time.AfterFunc(keepAsking, func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			if state.latest == nil && n.nodes[node] == state {
				delete(n.nodes, node)
			}
		})
	})
}

// name adds the pod to later requests, and reports whether the latest one asked the same about it.
func (s *nodeState) name(pod trackerapi.PodRequest, now time.Time) bool {
	uid := types.UID(pod.UID)
	if pod.Work == "" || uid == "" {
		delete(s.pods, uid)
		return true
	}
	earlier := s.pods[uid]
	s.pods[uid] = askedPod{pod, now}
	return earlier.Work == pod.Work && slices.Equal(earlier.ContainerIDs, pod.ContainerIDs)
}

// asked forgets the pods that are no longer probed, and returns the rest.
func (s *nodeState) asked(now time.Time) []trackerapi.PodRequest {
	maps.DeleteFunc(s.pods, func(_ types.UID, pod askedPod) bool { return now.Sub(pod.probed) >= keepAsking })
	pods := make([]trackerapi.PodRequest, 0, len(s.pods))
	for _, pod := range s.pods {
		pods = append(pods, pod.PodRequest)
	}
	return pods
}
