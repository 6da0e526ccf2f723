package watchers

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

// keepReply is how long a node's reply is kept for the remaining pods of the same sweep.
const keepReply = time.Minute

// nodeRequests shares one request among all the pods of a node. A probe takes any reply that was
// requested after the probe itself was, so a sweep costs one request and a live probe is never stale.
type nodeRequests struct {
	client *trackerclient.Client

	mu     sync.Mutex
	latest map[netip.AddrPort]*nodeRequest
}

type nodeRequest struct {
	began  time.Time
	done   chan struct{}
	expiry *time.Timer
	status trackerapi.NodeStatus
	err    error
}

// sessions may return some sessions together with an error.
func (n *nodeRequests) sessions(ctx context.Context, node netip.AddrPort, pod *corev1.Pod) ([]trackerapi.Session, error) {
	request := n.join(ctx, node)
	select {
	case <-request.done:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if request.err != nil {
		return nil, fmt.Errorf("node tracker: %w", request.err)
	}

	names := podstatus.ContainerNames(pod)
	var sessions []trackerapi.Session
	var err error
	seen := false
	for _, container := range request.status.Containers {
		name, listed := names[container.ID]
		if !listed && (container.PodUID == "" || container.PodUID != string(pod.UID)) {
			continue
		}
		// The pod's UID also matches its sandbox, which is visible under any runtime and proves nothing.
		seen = seen || listed
		for _, session := range container.Sessions {
			session.ContainerID = container.ID
			sessions = append(sessions, session)
		}
		if container.Error != "" {
			err = fmt.Errorf("the node tracker cannot read container %s: %s", name, plaintext.Line(container.Error, maxReason))
		}
	}
	if !seen {
		err = errors.New("the node tracker sees none of the pod's containers; under a sandboxed runtime, use the sidecar")
	}
	return sessions, err
}

func (n *nodeRequests) join(ctx context.Context, node netip.AddrPort) *nodeRequest {
	n.mu.Lock()
	defer n.mu.Unlock()
	if earlier := n.latest[node]; earlier != nil {
		if !earlier.began.Before(requestedAt(ctx)) {
			return earlier
		}
		earlier.expiry.Stop()
	}
	request := &nodeRequest{began: time.Now(), done: make(chan struct{})}
	request.expiry = time.AfterFunc(keepReply, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.latest[node] == request {
			delete(n.latest, node)
		}
	})
	n.latest[node] = request

	// Other pods depend on the request, so it keeps this probe's deadline but not its cancellation.
	deadline, _ := ctx.Deadline()
	shared, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	go func() {
		defer close(request.done)
		defer cancel()
		request.status, request.err = n.client.NodeStatus(shared, node)
	}()
	return request
}
