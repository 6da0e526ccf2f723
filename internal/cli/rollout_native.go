package cli

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// resumeGrace is how long Kubernetes gets, after a hold has ended, to show that a rollout has moved on.
const resumeGrace = 30 * time.Second

// replicaCounts is what Kubernetes reports of a rollout of its own.
type replicaCounts struct {
	observed                           int64
	desired, total, updated, available int32
	// kept is how many pods a partition leaves at their old revision.
	kept int32
	// overdue is set once a Deployment's progress deadline has passed.
	overdue bool
}

func countsOf(w workload) (n replicaCounts) {
	switch object := w.object.(type) {
	case *appsv1.Deployment:
		s := object.Status
		n = replicaCounts{observed: s.ObservedGeneration, desired: ptr.Deref(object.Spec.Replicas, 1), total: s.Replicas, updated: s.UpdatedReplicas, available: s.AvailableReplicas}
		n.overdue = slices.ContainsFunc(s.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded"
		})
	case *appsv1.StatefulSet:
		s := object.Status
		n = replicaCounts{observed: s.ObservedGeneration, desired: ptr.Deref(object.Spec.Replicas, 1), total: s.Replicas, updated: s.UpdatedReplicas, available: s.AvailableReplicas}
		if update := object.Spec.UpdateStrategy.RollingUpdate; update != nil {
			n.kept = min(ptr.Deref(update.Partition, 0), n.desired)
		}
	case *appsv1.DaemonSet:
		s := object.Status
		n = replicaCounts{
			observed: s.ObservedGeneration, desired: s.DesiredNumberScheduled, total: s.CurrentNumberScheduled + s.NumberMisscheduled,
			updated: s.UpdatedNumberScheduled, available: s.NumberAvailable,
		}
	}
	return n
}

// nativeProgress follows a rollout that Kubernetes carries out, and adds the holds that are in its way.
func nativeProgress(w workload, run apiclient.Commands, now time.Time) progress {
	if set, isSet := w.object.(*appsv1.DaemonSet); isSet && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		return progress{failure: fmt.Errorf("%s is OnDelete, so neither Kubernetes nor holdfast rolls it", w.Source)}
	}
	n := countsOf(w)
	if n.observed < w.object.GetGeneration() {
		return progress{lines: []string{"Waiting for the " + w.Kind + " controller to see the latest change"}}
	}
	counts := fmt.Sprintf("%d of %s updated", min(n.updated, n.desired), output.Count(int(n.desired), "pod"))
	if n.kept > 0 {
		counts += fmt.Sprintf(", with a partition at %d", n.kept)
	}
	p, waited := heldInRollout(w, now)
	switch {
	case n.total > n.desired:
		counts += fmt.Sprintf(", %d more to be removed", n.total-n.desired)
	case n.available < n.desired:
		counts += fmt.Sprintf(", %d available", n.available)
	// A DaemonSet counts nodes, so its status does not show an old pod that runs beside its replacement.
	case n.updated >= n.desired-n.kept && (w.Kind != hold.KindDaemonSet || !waited):
		return progress{done: true, lines: []string{fmt.Sprintf("%s rollout complete: %s", w.Source, counts)}}
	}
	p.lines = slices.Insert(p.lines, 0, fmt.Sprintf("Waiting for the rollout of %s: %s", w.Source, counts))
	if resume := resumeCommand(run, w); resume != "" {
		p.lines = append(p.lines, "  it is paused; to resume it: "+resume)
	}
	if n.overdue && p.held {
		p.lines = append(p.lines, "  its progress deadline has passed, but it goes on when the hold ends")
	} else if n.overdue {
		p.failure = fmt.Errorf("%s exceeded its progress deadline, and waits for no held pod: see %s", w.Source, run.Kubectl(w.Args("describe")...))
	}
	if waited {
		p.outage = func(operator liveness.Verdict) []string {
			return []string{fmt.Sprintf("  %s, and a delete that its webhook does not answer goes through, whoever is in the pod", operator)}
		}
	}
	return p
}

// heldInRollout describes the held pods, and reports whether the rollout waits for one. That takes a refused
// delete: a held pod that Kubernetes has not yet asked for does not explain why new pods fail to start.
func heldInRollout(w workload, now time.Time) (p progress, waited bool) {
	for _, pod := range podview.Pointers(w.pods) {
		view := w.viewer.View(pod)
		deletion := hold.WaitingDeletion(pod, hold.Options{})
		switch {
		case !view.Held:
			p.held = p.held || (view.Protect != hold.ProtectEvictions && justFreed(pod, now))
		case deletion != nil && deletion.Cause != hold.CauseDelete:
			p.held, waited = true, true
			line := "  pod " + pod.Name + " is held"
			if view.Drain != nil {
				line += ", until " + hold.Timestamp(view.Drain.Deadline) + " at the latest"
			}
			p.lines = append(p.lines, line+": "+view.Message)
		case view.Protect == hold.ProtectEvictions:
			p.lines = append(p.lines, fmt.Sprintf("  pod %s is held against evictions only, so a rollout does not wait for it: %s", pod.Name, view.Message))
		}
	}
	return p, waited
}

func justFreed(pod *corev1.Pod, now time.Time) bool {
	c := podstatus.Condition(pod, hold.ConditionHeld)
	return c != nil && now.Sub(c.LastTransitionTime.Time) < resumeGrace
}
