package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/rollout"
)

// onDeleteProgress follows a rollout that holdfast carries out.
func onDeleteProgress(ctx context.Context, c *apiclient.Client, w workload, set *appsv1.StatefulSet) (progress, error) {
	if on, _ := hold.OptedIn(set); !on {
		// The set's label would win over its Namespace's, so it must not ask for less.
		value := hold.ProtectEvictions
		if slices.ContainsFunc(w.pods, func(pod corev1.Pod) bool { return w.viewer.View(&pod).Protect == hold.ProtectAll }) {
			value = hold.ProtectAll
		}
		return progress{failure: fmt.Errorf("%s is not opted in by a label of its own, so holdfast does not roll it: run %s", w.Source, labelCommand(c.Commands(), w.Source, value))}, nil
	}
	now := time.Now()
	siblings, err := siblingPlans(ctx, c, set, now)
	if err != nil {
		return progress{}, err
	}
	plan, lines := describeRollout(set, w.pods, w.viewer, siblings, now)
	return progress{done: plan.Done, lines: lines, recheckAt: plan.RecheckAt, outage: func(operator liveness.Verdict) []string {
		return describeOutage(operator, plan, w.viewer, c.Commands())
	}}, nil
}

// siblingPlans returns the plan of each other set in set's group, by name.
func siblingPlans(ctx context.Context, c *apiclient.Client, set *appsv1.StatefulSet, now time.Time) (map[string]rollout.Plan, error) {
	if rollout.OptionsOf(set).Group == "" {
		return nil, nil
	}
	var sets appsv1.StatefulSetList
	if err := c.Read(ctx, &sets, apiclient.Query{Namespace: set.Namespace}); apierrors.IsForbidden(err) {
		c.Notef("you may not list the other StatefulSets of the group, for which this one may be waiting")
	} else if err != nil {
		return nil, err
	}
	plans := map[string]rollout.Plan{}
	for _, sibling := range rollout.Siblings(set, sets.Items) {
		q, err := podQuery(sibling)
		if err != nil {
			return nil, err
		}
		pods, err := podsOf(ctx, c, q, hold.KindStatefulSet, sibling.Name)
		if err != nil {
			return nil, err
		}
		plans[sibling.Name] = rollout.Next(sibling, pods, rollout.NothingBlocked, now)
	}
	return plans, nil
}

// describeOutage says that nothing carries out plan, and how to take its next step by hand.
func describeOutage(operator liveness.Verdict, plan rollout.Plan, viewer podview.Viewer, run apiclient.Commands) []string {
	lines := []string{fmt.Sprintf("  %s, and no pod is replaced until it runs", operator)}
	if pod := plan.Evict; pod != nil {
		risk := "whoever has entered it since"
		// A replica that does not lead still guards deletes.
		if viewer.View(pod).Protect == hold.ProtectAll && operator.Webhook != liveness.Silent {
			risk = "which the webhook refuses if it answers and someone has entered since"
		}
		lines = append(lines, "  to replace the next pod yourself, "+risk+": "+run.Kubectl("delete", "pod/"+pod.Name, "-n", pod.Namespace))
	}
	return lines
}

// describeRollout puts the operator's own plan into words.
func describeRollout(set *appsv1.StatefulSet, pods []corev1.Pod, viewer podview.Viewer, siblings map[string]rollout.Plan, now time.Time) (rollout.Plan, []string) {
	blocked := func(pod *corev1.Pod) string {
		if p := viewer.View(pod); p.Held {
			return p.Message
		}
		return ""
	}
	plan := rollout.Next(set, pods, blocked, now).InGroup(set.Name, siblings)
	switch {
	case plan.Done:
		return plan, []string{fmt.Sprintf("statefulset/%s rollout complete: %s at revision %s", set.Name, output.Count(plan.Replicas, "pod"), set.Status.UpdateRevision)}
	case plan.Stale:
		return plan, []string{"Waiting for the StatefulSet controller to see the latest change"}
	}
	updated := 0
	var held []string
	for i := range pods {
		pod := &pods[i]
		switch {
		case !metav1.IsControlledBy(pod, set):
		case !rollout.Outdated(set, pod):
			updated++
		// The plan names only the held pods ahead of its next step.
		case blocked(pod) != "" && !slices.ContainsFunc(plan.Waits, func(w rollout.Wait) bool { return w.Pod == pod }):
			held = append(held, fmt.Sprintf("  pod %s is held: %s", pod.Name, blocked(pod)))
		}
	}
	lines := []string{fmt.Sprintf("Waiting for the rollout of statefulset/%s: %d of %s updated", set.Name, updated, output.Count(plan.Replicas, "pod"))}
	for _, wait := range plan.Waits {
		lines = append(lines, "  "+wait.Message)
	}
	if plan.Evict != nil {
		line := fmt.Sprintf("  pod %s is next", plan.Evict.Name)
		if p := viewer.View(plan.Evict); p.State == podview.Unknown || p.State == podview.NotEnrolled {
			line += ", but " + p.Message
		}
		lines = append(lines, line)
	}
	slices.Sort(held)
	return plan, slices.Concat(lines, held, describeOptions(plan.Options, siblings))
}

// describeOptions names the options that are not the default. The plan itself says when it is paused.
func describeOptions(options rollout.Options, siblings map[string]rollout.Plan) (lines []string) {
	if options.Group != "" {
		line := fmt.Sprintf("  it is in the group %q", options.Group)
		if len(siblings) > 0 {
			line += ", and takes turns with " + strings.Join(slices.Sorted(maps.Keys(siblings)), ", ")
		}
		lines = append(lines, line)
	}
	if options.MaxUnavailable > 1 {
		lines = append(lines, fmt.Sprintf("  up to %d pods may be unavailable at a time", options.MaxUnavailable))
	}
	for _, problem := range options.Problems {
		lines = append(lines, "  "+problem)
	}
	return lines
}
