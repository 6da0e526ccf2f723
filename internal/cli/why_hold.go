package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

const suggestedExtension = 30 * time.Minute

func holdBlocker(pod *corev1.Pod, p podview.Pod, f enforcement) blocker {
	b := blocker{Reason: blockedByHold, Message: "is held.", Who: p.Who()}
	for _, s := range p.Sessions {
		b.Details = append(b.Details, s.String())
	}
	released := releasedForGood(pod) || releasedOnce(pod)
	if len(p.Sessions) == 0 || p.State != podview.Held || released || podstatus.Condition(pod, hold.ConditionHeld).Reason == hold.ReasonFlapping {
		b.Details = append(b.Details, p.Message)
	}
	byHand := p.ByHand != nil && podstatus.IsTrue(pod, hold.ConditionManual)
	if byHand && p.ByHand.From.Kind != podview.KindPod {
		b.Details = append(b.Details, "The hold by hand comes from "+p.ByHand.Origin()+".")
	}
	free := f.free(pod)
	if f.operator.State == liveness.Down {
		b.Details = append(b.Details, "While the operator is down, no logout, deadline or release is enough to end the hold.")
		if free != "" {
			b.Next = []step{{"end the hold now", free}}
		}
		return b
	}

	report := hold.ReadReport(pod)
	onlyByHand := podstatus.Condition(pod, hold.ConditionHeld).Reason == hold.ReasonManual
	bySignal := slices.ContainsFunc(p.Sessions, func(s hold.ReportedSession) bool { return s.Kind == hold.SessionSignal })
	ends := "with the work"
	if bySignal {
		ends = "once no Signal selects the pod or its Node and nobody works in it"
	} else if onlyByHand {
		ends = "at its own time"
	}
	switch {
	case p.Drain != nil:
		b.Until, b.Details = p.Drain.Deadline, append(b.Details, describeDeadline(p.Drain)+" The hold ends "+ends+", or at the deadline.")
	case report != nil:
		b.Details = append(b.Details, describeLimits(report, p.Protect, byHand, bySignal))
	}
	if byHand && !released && p.ByHand.From.Kind != "" {
		b.Next = []step{{"end the hold by hand", endByHandCommand(f.run, p.ByHand.From)}}
	}
	if !released && (!onlyByHand || len(b.Next) == 0 || p.ByHand.From.Kind != podview.KindPod) {
		b.Next = append(b.Next, step{"end the hold now", f.releaseOnce(pod)})
	}
	if report != nil && !released && (!onlyByHand || p.Drain != nil) {
		granted := report.DrainDeadline.Duration
		if p.Drain != nil {
			granted = max(granted, p.Drain.Deadline.Sub(p.Drain.Since))
		}
		if by := min(suggestedExtension, report.MaxDrainDeadline.Duration-granted); by > 0 {
			b.Next = append(b.Next, step{"allow more time", f.run.Holdfast("extend", "pod/"+pod.Name, "-n", pod.Namespace, "--by", duration.Format(by))})
		}
	}
	if f.operator.Suspect() && free == "" && f.operator.Webhook == liveness.Silent {
		b.Details = append(b.Details, "The pod has no budget, so nothing enforces its hold while the webhook is down.")
	}
	if free != "" && (f.operator.State != liveness.Up || released) {
		if f.operator.State == liveness.Unknown {
			b.Details = append(b.Details, "Nothing that you may read tells whether the operator is running.")
		}
		b.Next = append(b.Next, step{"end the hold if no operator is running", free})
	}
	return b
}

// describeLimits says how a hold ends while nothing waits for it.
func describeLimits(report *hold.Report, protect hold.Protection, byHand, bySignal bool) string {
	lead, refused := "No drain is waiting.", "eviction"
	if protect == hold.ProtectAll {
		lead, refused = "No deadline is running.", "eviction or delete"
	}
	if byHand {
		return fmt.Sprintf("%s The hold by hand lasts its time, but at most %s after the first refused %s.",
			lead, duration.Format(report.MaxDrainDeadline.Duration), refused)
	}
	if bySignal {
		return fmt.Sprintf("%s The hold lasts while a Signal selects the pod or its Node, but at most %s after the first refused %s.",
			lead, duration.Format(report.DrainDeadline.Duration), refused)
	}
	return fmt.Sprintf("%s The hold ends with the work, after %s idle, or %s after the first refused %s.",
		lead, duration.Format(report.IdleTimeout.Duration), duration.Format(report.DrainDeadline.Duration), refused)
}

func describeDeadline(drain *hold.Drain) string {
	since := hold.Timestamp(drain.Since)
	switch drain.Cause {
	case hold.CauseMaxHold:
		return fmt.Sprintf("The hold reached its maximum age (%s, or holds.maxHold) at %s, so it has a deadline with or without a drain.", hold.AnnotationMaxHold, since)
	case hold.CauseReturned:
		return fmt.Sprintf("A drain by %s came back at %s, so uncordoning the node no longer cancels its deadline.", drain.RequestedBy, since)
	case hold.CauseDelete:
		return fmt.Sprintf("A delete by %s was first refused at %s.", drain.RequestedBy, since)
	}
	if what := drain.Deletion().String(); drain.Cause.Deletes() {
		return fmt.Sprintf("%s has waited since %s.", strings.ToUpper(what[:1])+what[1:], since)
	}
	return fmt.Sprintf("A drain by %s has waited since %s.", drain.RequestedBy, since)
}

func leftoverBlocker(pod *corev1.Pod, budget string, f enforcement) blocker {
	b := blocker{
		Reason:  blockedByLeftover,
		Message: "is not held, but has holdfast's PodDisruptionBudget " + budget + ". A running operator settles this within seconds.",
		Next:    []step{{"remove it, if this lasts", f.run.Kubectl("delete", "pdb", budget, "-n", pod.Namespace)}},
	}
	if !f.operator.Suspect() {
		b.Next = append(b.Next, step{"check the operator", f.run.Holdfast("doctor", "-n", pod.Namespace)})
	}
	return b
}
