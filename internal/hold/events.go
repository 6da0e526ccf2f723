package hold

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/events"
)

// EventHeld says that a hold has begun.
func EventHeld(v Verdict, options Options) events.Event {
	if options.GuardsDeletes {
		return events.Event{Reason: ReasonHeld, Message: "Evictions and deletes are refused, " + v.Message}
	}
	return events.Event{Reason: ReasonHeld, Message: "Evictions are refused, " + v.Message}
}

// EventReleased says that a hold has ended. It is a warning if someone may still be working in the pod.
func EventReleased(v Verdict) events.Event {
	forced := v.Reason == ReasonUnknownTimeout || v.Reason == ReasonDeadline
	return events.Event{Warning: forced, Reason: ReasonReleased, Message: "The hold has ended: " + v.Message}
}

// EventEntered names who opened a terminal.
func EventEntered(visit Visit) events.Event {
	return events.Event{Reason: ReasonEntered, Message: visit.User + " opened a terminal with " + visit.Verb}
}

// EventTrackerUnreachable says why probes fail.
func EventTrackerUnreachable(cause string) events.Event {
	return events.Event{Warning: true, Reason: ReasonTrackerUnreachable, Message: "Cannot tell whether the pod is in use: " + cause}
}

// EventInvalidLabel reports the error of ProtectionOf.
func EventInvalidLabel(err error) events.Event {
	return events.Event{Warning: true, Reason: ReasonInvalidLabel, Message: err.Error()}
}

// EventInvalidOptions reports Options.Problems.
func EventInvalidOptions(problems []string) events.Event {
	return events.Event{Warning: true, Reason: ReasonInvalidOptions, Message: strings.Join(problems, "; ")}
}

// EventBudgetFailed says why a held pod's budget could not be written.
func EventBudgetFailed(err error) events.Event {
	return events.Event{Warning: true, Reason: ReasonBudgetFailed, Message: "The pod is in use, but no budget protects it: " + err.Error()}
}

// EventOverlappingBudget names someone else's budget for a held pod. It is a warning if no webhook is served.
func EventOverlappingBudget(other *policyv1.PodDisruptionBudget, webhooks bool) events.Event {
	return events.Event{Warning: !webhooks, Reason: ReasonOverlappingBudget, Related: other, Message: fmt.Sprintf(
		"PodDisruptionBudget %s also selects this pod. Whenever holdfast's webhook does not answer first, evictions get HTTP 500, which aborts kubectl drain", other.Name)}
}

// EventDrainRequested says that a deadline has started.
func EventDrainRequested(drain Drain) events.Event {
	return events.Event{Warning: true, Reason: ReasonDrainRequested, Message: fmt.Sprintf(
		"An eviction by %s was refused. Unless the drain is abandoned, %s", drain.RequestedBy, drain.Ending())}
}

// EventDrainWaiting tells whoever looks at the Node what its drain waits for.
func EventDrainWaiting(pod *corev1.Pod, drain Drain) events.Event {
	return events.Event{Warning: true, Reason: ReasonDrainWaiting, Related: pod, Message: fmt.Sprintf(
		"An eviction by %s waits for pod %s/%s, which is in use. At the latest, %s", drain.RequestedBy, pod.Namespace, pod.Name, drain.Ending())}
}

// EventMaxHoldReached says that an old hold has been given a deadline.
func EventMaxHoldReached(v Verdict) events.Event {
	return events.Event{Warning: true, Reason: ReasonMaxHoldReached, Message: "Since " + v.OverAge.Message + ", " + v.Drain.Ending()}
}

// EventDrainWarned counts the terminals that were told of the deadline.
func EventDrainWarned(drain Drain, terminals int) events.Event {
	return events.Event{Reason: ReasonDrainWarned, Message: fmt.Sprintf("Told %d terminal(s) that %s", terminals, drain.Ending())}
}

// EventWarningNotDelivered says why some terminal was not told of the deadline.
func EventWarningNotDelivered(drain Drain, why string) events.Event {
	return events.Event{Warning: true, Reason: ReasonWarningNotDelivered, Message: "Not everyone knows that " + drain.Ending() + ": " + why}
}

// EventDrainCancelled says why a deadline no longer applies.
func EventDrainCancelled(why string) events.Event {
	return events.Event{Reason: ReasonDrainCancelled, Message: "The drain deadline is cancelled: " + why}
}

// EventDeleteRequested says that a refused delete has started a deadline.
func EventDeleteRequested(drain Drain) events.Event {
	return events.Event{Warning: true, Reason: ReasonDeleteRequested, Message: fmt.Sprintf(
		"The pod is in use, so %s waits. At the latest, %s", drain.Deletion(), drain.Ending())}
}

// EventDeleteCancelled says why a refused delete's deadline no longer applies.
func EventDeleteCancelled(why string) events.Event {
	return events.Event{Reason: ReasonDeleteCancelled, Message: "No delete is waiting any more: " + why}
}

// EventDeleted records that we repeated a delete whose sender was backing off.
func EventDeleted(d Deletion) events.Event {
	return events.Event{Reason: ReasonDeleted, Message: fmt.Sprintf("The hold has ended, so holdfast deleted the pod to complete %s", d)}
}

// EventRemovedWhileHeld says that work was lost. v is the hold as it was.
func EventRemovedWhileHeld(how string, v Verdict) events.Event {
	return events.Event{Warning: true, Reason: ReasonRemovedWhileHeld, Message: fmt.Sprintf("The pod was removed by %s while it was held, %s", how, v.Message)}
}

// EventExtended says how much time people inside the pod have added in all.
func EventExtended(c *corev1.PodCondition) events.Event {
	return events.Event{Reason: ReasonExtended, Message: "Someone in the pod asked for more time, and has now had " + c.Message}
}

// EventNotified says what AnnotationNotify's endpoint was told.
func EventNotified(event string) events.Event {
	return events.Event{Reason: ReasonNotified, Message: "Told the pod's application of its deadline: " + event}
}

// EventNotifyFailed says why AnnotationNotify's endpoint could not be told.
func EventNotifyFailed(err error) events.Event {
	return events.Event{Warning: true, Reason: ReasonNotifyFailed, Message: "Could not tell the pod of its deadline: " + err.Error()}
}

// EventRolloutWaiting names one thing that a rollout waits for. pod may be nil.
func EventRolloutWaiting(pod *corev1.Pod, what string) events.Event {
	n := events.Event{Reason: ReasonRolloutWaiting, Message: "Waiting: " + what}
	if pod != nil {
		n.Related = pod
	}
	return n
}

// EventEvictionRefused says why the API server refused a rollout's eviction.
func EventEvictionRefused(pod *corev1.Pod, why string) events.Event {
	return events.Event{Warning: true, Reason: ReasonEvictionRefused, Related: pod, Message: fmt.Sprintf("Pod %s could not be evicted: %s", pod.Name, why)}
}

// EventEvicted records one step of a rollout.
func EventEvicted(pod *corev1.Pod, revision string) events.Event {
	return events.Event{Reason: ReasonEvicted, Related: pod, Message: fmt.Sprintf("Evicted pod %s to update it to revision %s", pod.Name, revision)}
}

// EventRolloutComplete says that a rollout has ended.
func EventRolloutComplete(revision string) events.Event {
	return events.Event{Reason: ReasonRolloutComplete, Message: "All pods run revision " + revision}
}

// EventRolloutBypassesHolds warns of an opted-in StatefulSet that Kubernetes rolls itself.
func EventRolloutBypassesHolds(strategy appsv1.StatefulSetUpdateStrategyType) events.Event {
	return events.Event{Warning: true, Reason: ReasonRolloutBypassesHolds, Message: fmt.Sprintf(
		"With updateStrategy %s, Kubernetes deletes pods without consulting PodDisruptionBudgets, even while they are held. "+
			"Set the label %s to all, or set spec.updateStrategy.type to OnDelete and holdfast will roll them", strategy, LabelProtect)}
}
