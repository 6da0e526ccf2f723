package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/rollout"
)

// blockedByPause is the reason for a rollout that someone has paused.
const blockedByPause = "Paused"

// whyWorkload explains the holds on a workload's pods, and the state of its rollout.
func whyWorkload(ctx context.Context, c *apiclient.Client, target podview.Source) (explanation, error) {
	e := explanation{Namespace: c.Namespace}
	w, err := readWorkload(ctx, c, target)
	if apierrors.IsForbidden(err) {
		e.Incomplete, e.Notes = true, []string{"you may not list " + target.Kind + "s, so only the pods were checked, and not the rollout"}
		w, err = readPods(ctx, c, target, apiclient.Query{Namespace: c.Namespace})
	}
	if err != nil {
		return e, err
	}
	e.operator = new(liveness.Check(ctx, c, podview.Pointers(w.pods)...))
	f, err := readEnforcement(ctx, c, c.Namespace, *e.operator)
	if err != nil {
		return e, err
	}
	e.addHolds(w, f)
	if w.object == nil {
		return e, nil
	}
	if err := e.addRollout(ctx, c, w); err != nil {
		return e, err
	}
	err = e.noteOtherFeatures(ctx, c, w.object)
	return e, err
}

func (e *explanation) addHolds(w workload, f enforcement) {
	var running, held int
	var outside []string
	for _, pod := range podview.Pointers(w.pods) {
		p := w.viewer.View(pod)
		if p.State == podview.Ending {
			continue
		}
		running++
		switch {
		case p.Held:
			held++
			b := holdBlocker(pod, p, f).about(pod)
			if set, _ := w.object.(*appsv1.StatefulSet); rollout.Rolled(set) && rollout.Outdated(set, pod) {
				b.Details = append(b.Details, "The pod is outdated. holdfast replaces it after the hold, and its rollout starts no deadline.")
			}
			e.Blockers = append(e.Blockers, b)
		case p.State == podview.NotOptedIn:
			if outside = append(outside, p.Message); len(outside) == 1 {
				e.Next = append(e.Next, step{"protect it", labelCommand(f.run, w.viewer.LabelTarget(pod), hold.ProtectAll)})
			}
		case p.State != podview.Idle && p.State != podview.Pending:
			e.Notes = append(e.Notes, fmt.Sprintf("pod %s is not held, though someone may be in it: %s", p.Name, p.Message))
		}
		e.noteProtection(p, w.viewer.LabelTarget(pod), f.run)
		for _, problem := range p.Problems {
			if !slices.Contains(e.Notes, problem) {
				e.Notes = append(e.Notes, problem)
			}
		}
	}
	e.Summary = fmt.Sprintf("%s has %d of %s held.", w.Source, held, output.Count(running, "pod"))
	if len(outside) > 0 {
		e.Summary += fmt.Sprintf(" It has %s not opted in: %s.", output.Count(len(outside), "pod"), outside[0])
	}
}

func (e *explanation) addRollout(ctx context.Context, c *apiclient.Client, w workload) error {
	p, err := w.progress(ctx, c)
	if err != nil {
		return err
	}
	if p.failure != nil {
		e.Notes = append(e.Notes, p.failure.Error())
	}
	if len(p.lines) > 0 {
		e.Summary += " " + p.lines[0] + "."
		for _, line := range p.lines[1:] {
			line = strings.TrimSpace(line)
			// A blocker says more about a held pod than the rollout's line does.
			if !slices.ContainsFunc(e.Blockers, func(b blocker) bool { return strings.HasPrefix(line, "pod "+b.Name+" is held") }) {
				e.Notes = append(e.Notes, line)
			}
		}
	}
	run := c.Commands()
	if resume := resumeCommand(run, w); resume != "" && !p.done {
		e.Blockers = append(e.Blockers, blocker{
			Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, Reason: blockedByPause,
			Message: "The rollout of " + w.String() + " is paused.", Next: []step{{"resume it", resume}},
		})
	}
	if !p.done && p.failure == nil {
		e.Next = append(e.Next, step{"follow the rollout", run.Holdfast("rollout", "status", w.String(), "-n", w.Namespace)})
	}
	return nil
}

// resumeCommand returns "" unless w's rollout is paused.
func resumeCommand(run apiclient.Commands, w workload) string {
	switch object := w.object.(type) {
	case *appsv1.Deployment:
		if object.Spec.Paused {
			return run.Kubectl(append([]string{"rollout"}, w.Args("resume")...)...)
		}
	case *appsv1.StatefulSet:
		if rollout.Rolled(object) && rollout.OptionsOf(object).Paused {
			return run.Kubectl(w.Args("annotate", hold.AnnotationRolloutPaused+"-")...)
		}
	}
	return ""
}
