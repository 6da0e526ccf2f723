package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

// The reasons of a blocker.
const (
	blockedByHold     = "Hold"
	blockedByBudget   = "Budget"
	blockedByOverlap  = "OverlappingBudgets"
	blockedByLeftover = "LeftoverBudget"
)

const suggestedExtension = 30 * time.Minute

func whyPod(ctx context.Context, c *apiclient.Client, name string) (explanation, error) {
	e := explanation{Namespace: c.Namespace}
	pod, err := getPod(ctx, c, name)
	if err != nil {
		return e, err
	}
	viewer, err := newViewer(ctx, c, pod.Namespace)
	if err != nil {
		return e, err
	}
	budgets, err := e.readBudgets(ctx, c, pod.Namespace)
	if err != nil {
		return e, err
	}
	p, run := viewer.View(pod), c.Commands()
	e.Blockers = blockersOf(pod, p, budgets, run)
	e.Summary = fmt.Sprintf("%s the eviction of pod/%s.", e.verdict(), name)
	switch p.State {
	case podview.NotOptedIn:
		e.Summary += " It is not opted in: " + p.Message + "."
		e.Next = []step{{"protect it", run.Kubectl("label", "pod/"+name, "-n", pod.Namespace, "--overwrite", hold.LabelProtect+"=true")}}
	case podview.NotEnrolled, podview.Unknown:
		e.Next = []step{{"find the cause", run.Holdfast("doctor", "-n", pod.Namespace)}}
	case podview.Released:
		if annotatedReleased(pod) {
			e.Next = []step{{"let it be held again", run.Holdfast("release", "pod/"+name, "-n", pod.Namespace, "--undo")}}
		}
	}
	if !p.Held && p.State != podview.NotOptedIn {
		e.Summary += fmt.Sprintf(" Its state is %s: %s.", p.State, p.Message)
	}
	e.Notes = append(e.Notes, p.Problems...)
	e.noteMark(c, "Pod", pod)
	return e, nil
}

func (e *explanation) readBudgets(ctx context.Context, c *apiclient.Client, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	var budgets policyv1.PodDisruptionBudgetList
	err := c.Read(ctx, &budgets, apiclient.Query{Namespace: namespace})
	if apierrors.IsForbidden(err) {
		e.Incomplete = true
		e.Notes = append(e.Notes, "you may not list PodDisruptionBudgets in namespace "+namespace+", so only holds were checked there")
		return nil, nil
	}
	return budgets.Items, err
}

// blockersOf follows the Eviction API: our webhook answers first, and then the budgets.
func blockersOf(pod *corev1.Pod, p podview.Pod, budgets []policyv1.PodDisruptionBudget, run apiclient.Commands) []blocker {
	var found []blocker
	add := func(b blocker) {
		b.Kind, b.Namespace, b.Name = "Pod", pod.Namespace, pod.Name
		b.Message = fmt.Sprintf("Pod %s/%s %s", pod.Namespace, pod.Name, b.Message)
		found = append(found, b)
	}
	if p.Held {
		add(holdBlocker(pod, p, run))
	}
	if pod.DeletionTimestamp != nil || podstatus.Finished(pod) || pod.Status.Phase == corev1.PodPending {
		return found
	}
	var others []*policyv1.PodDisruptionBudget
	var names []string
	for i := range budgets {
		switch b := &budgets[i]; {
		case !hold.Selects(b, pod):
		case hold.BudgetOwner(b) == nil:
			others, names = append(others, b), append(names, b.Name)
		case !p.Held:
			add(blocker{
				Reason:  blockedByLeftover,
				Message: "is not held, but has holdfast's PodDisruptionBudget " + b.Name + ". A running operator settles this within seconds.",
				Next:    []step{{"check the operator", run.Holdfast("doctor", "-n", pod.Namespace)}},
			})
		}
	}
	describe := run.Kubectl(slices.Concat([]string{"describe", "pdb"}, names, []string{"-n", pod.Namespace})...)
	switch {
	case len(others) > 1:
		add(blocker{
			Reason:  blockedByOverlap,
			Message: "is selected by the PodDisruptionBudgets " + strings.Join(names, " and ") + ". The API server answers its eviction with HTTP 500, which aborts kubectl drain.",
			Next:    []step{{"see their selectors, of which only one may match", describe}},
		})
	case len(others) == 1 && refuses(others[0], pod):
		s := others[0].Status
		add(blocker{
			Reason:  blockedByBudget,
			Message: "is covered by PodDisruptionBudget " + names[0] + ", which allows no disruption.",
			Details: []string{fmt.Sprintf("It has %s and needs %d. It is not holdfast's, and has no deadline.", output.Count(int(s.CurrentHealthy), "healthy pod"), s.DesiredHealthy)},
			Next:    []step{{"see what it needs, then add replicas or relax it", describe}},
		})
	case len(others) == 1 && p.Held:
		found[0].Details = append(found[0].Details, "PodDisruptionBudget "+names[0]+" also selects the pod, and allows a disruption. If holdfast's webhook is down, the overlap aborts a drain with HTTP 500.")
	}
	return found
}

// refuses reports whether budget, as a running pod's only one, would refuse its eviction.
func refuses(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	s := budget.Status
	if !podstatus.IsTrue(pod, corev1.PodReady) {
		if ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow || (s.DesiredHealthy > 0 && s.CurrentHealthy >= s.DesiredHealthy) {
			return false
		}
	}
	return s.ObservedGeneration < budget.Generation || s.DisruptionsAllowed <= 0
}

func holdBlocker(pod *corev1.Pod, p podview.Pod, run apiclient.Commands) blocker {
	b := blocker{Reason: blockedByHold, Message: "is held.", Who: p.Who()}
	for _, s := range p.Sessions {
		b.Details = append(b.Details, s.String())
	}
	if len(p.Sessions) == 0 || p.State != podview.Held || annotatedReleased(pod) {
		b.Details = append(b.Details, p.Message)
	}
	report := hold.ReadReport(pod)
	switch {
	case p.Drain != nil:
		b.Until = p.Drain.Deadline
		b.Details = append(b.Details, fmt.Sprintf("A drain by %s has waited since %s. The hold ends with the work, or at the deadline.", p.Drain.RequestedBy, hold.Timestamp(p.Drain.Since)))
	case report != nil:
		b.Details = append(b.Details, fmt.Sprintf("No drain is waiting. The hold ends with the work, after %s idle, or %s after the first refused eviction.",
			duration.Format(report.IdleTimeout.Duration), duration.Format(report.DrainDeadline.Duration)))
	}
	b.Next = []step{{"end the hold now", run.Holdfast("release", "pod/"+pod.Name, "-n", pod.Namespace)}}
	if report != nil {
		if by := min(suggestedExtension, report.MaxDrainDeadline.Duration-report.DrainDeadline.Duration); by > 0 {
			b.Next = append(b.Next, step{"allow more time", run.Holdfast("extend", "pod/"+pod.Name, "-n", pod.Namespace, "--by", duration.Format(by))})
		}
	}
	return b
}
