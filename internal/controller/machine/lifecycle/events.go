package lifecycle

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/machine"
)

func launchedEvent(provider, instance string) events.Event {
	return events.Event{Reason: machine.ReasonLaunched, Message: fmt.Sprintf("Provider %s launched instance %s", provider, instance)}
}

func accountFailedEvent(err error) events.Event {
	return events.Event{Warning: true, Reason: machine.ReasonAccountFailed, Message: "The agent has no account: " + err.Error()}
}

func nodeClaimedEvent(node *corev1.Node) events.Event {
	return events.Event{Reason: machine.ReasonNodeClaimed, Related: node, Message: "Node " + node.Name + " ends with this Machine"}
}

func nodeDeletedEvent(node string) events.Event {
	return events.Event{Reason: machine.ReasonNodeDeleted, Message: "Terminating, because Node " + node + " was deleted"}
}

func nodeDeletionHeldEvent(node *corev1.Node, other string) events.Event {
	return events.Event{Warning: true, Reason: machine.ReasonNodeDeletionHeld, Related: node, Message: fmt.Sprintf(
		"Node %s was deleted, but the Machine also has Node %s. Delete the Machine to end both, or remove the label %s from %[1]s to let only that go",
		node.Name, other, machine.LabelClaim)}
}

func severalNodesEvent(node *corev1.Node, other string) events.Event {
	return events.Event{Warning: true, Reason: machine.ReasonSeveralNodes, Related: node, Message: fmt.Sprintf(
		"Node %s gives the instance's provider ID, and the Machine also has Node %s. Check that both are on this instance", node.Name, other)}
}

func podDeletedEvent(pod *corev1.Pod) events.Event {
	return events.Event{Warning: true, Reason: machine.ReasonPodDeleted, Related: pod, Message: fmt.Sprintf(
		"Deleted pod %s without eviction, so that it can stop before terminationGracePeriod ends", client.ObjectKeyFromObject(pod))}
}

func podNotDeletedEvent(pod *corev1.Pod, err error) events.Event {
	return events.Event{Warning: true, Reason: machine.ReasonPodNotDeleted, Related: pod, Message: fmt.Sprintf(
		"Could not delete pod %s: %v", client.ObjectKeyFromObject(pod), err)}
}
