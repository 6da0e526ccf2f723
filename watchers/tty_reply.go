package watchers

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

var errPodUnseen = errors.New("the node tracker sees none of the pod's containers; under a sandboxed runtime, use the sidecar")

// nodeReply is a node tracker's answer about all of its containers.
type nodeReply struct {
	status trackerapi.NodeStatus
	err    error
	// listed has every container's ID. notable is those with a session or an error, which most lack.
	listed  map[string]bool
	notable []trackerapi.Container
}

func podRequest(pod *corev1.Pod, counts work.List) trackerapi.PodRequest {
	request := trackerapi.PodRequest{UID: string(pod.UID), Work: counts}
	for id := range podstatus.ContainerIDs(pod) {
		request.ContainerIDs = append(request.ContainerIDs, id)
	}
	slices.Sort(request.ContainerIDs)
	return request
}

func askNode(ctx context.Context, client *trackerclient.Client, node netip.AddrPort, pods []trackerapi.PodRequest) nodeReply {
	status, err := client.NodeStatus(ctx, node, pods...)
	if err != nil {
		return nodeReply{err: fmt.Errorf("node tracker: %w", err)}
	}
	reply := nodeReply{status: status, listed: make(map[string]bool, len(status.Containers))}
	for _, c := range status.Containers {
		if reply.listed[c.ID] = true; len(c.Sessions)+len(c.Work) > 0 || c.Error != "" {
			reply.notable = append(reply.notable, c)
		}
	}
	return reply
}

// about may return some sessions together with an error.
func (r nodeReply) about(pod *corev1.Pod) (trackerReport, error) {
	if r.err != nil {
		return trackerReport{}, r.err
	}
	report := trackerReport{ignoredWork: !r.status.LookedForWork}
	var names map[string]string
	if len(r.notable) > 0 {
		names = podstatus.ContainerNames(pod)
	}
	var err error
	for _, container := range r.notable {
		name, named := names[container.ID]
		if !named && (container.PodUID == "" || container.PodUID != string(pod.UID)) {
			continue
		}
		for _, session := range slices.Concat(container.Sessions, knownWork(container.Work)) {
			session.ContainerID = container.ID
			report.sessions = append(report.sessions, session)
		}
		if container.Error != "" {
			err = fmt.Errorf("the node tracker cannot read container %s: %s", name, plaintext.Line(container.Error, maxReason))
		}
	}
	// The pod's UID also matches its sandbox, which is visible under any runtime and proves nothing.
	for id := range podstatus.ContainerIDs(pod) {
		if r.listed[id] {
			return report, err
		}
	}
	return report, errPodUnseen
}
