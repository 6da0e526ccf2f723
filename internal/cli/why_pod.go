package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// The reasons of a blocker.
const (
	blockedByHold     = "Hold"
	blockedByBudget   = "Budget"
	blockedByOverlap  = "OverlappingBudgets"
	blockedByLeftover = "LeftoverBudget"
)

func whyPod(ctx context.Context, c *apiclient.Client, name string) (explanation, error) {
	e := explanation{Namespace: c.Namespace}
	pod, err := getPod(ctx, c, name)
	if err != nil {
		return e, err
	}
	viewer, err := newViewer(ctx, c, pod.Namespace, pod)
	if err != nil {
		return e, err
	}
	e.operator = new(liveness.Check(ctx, c, pod))
	f, err := e.readEnforcement(ctx, c, pod.Namespace)
	if err != nil {
		return e, err
	}
	p, run := viewer.View(pod), c.Commands()
	e.addPod(pod, p, f)
	e.Summary = fmt.Sprintf("%s the eviction of pod/%s.", e.verdict(), name)
	switch p.State {
	case podview.NotOptedIn:
		e.Summary += " It is not opted in: " + p.Message + "."
		e.Next = []step{{"protect it", labelCommand(run, viewer.LabelTarget(pod), hold.ProtectEvictions)}}
	case podview.NotEnrolled, podview.Unknown:
		e.Next = []step{{"find the cause", run.Holdfast("doctor", "-n", pod.Namespace)}}
	case podview.Released:
		if releasedForGood(pod) || releasedOnce(pod) {
			e.Next = []step{{"let it be held again", run.Holdfast("release", "pod/"+name, "-n", pod.Namespace, "--undo")}}
		}
	}
	if !p.Held && p.State != podview.NotOptedIn {
		e.Summary += fmt.Sprintf(" Its state is %s: %s.", p.State, p.Message)
	}
	e.noteProtection(p, viewer.LabelTarget(pod), run)
	e.Notes = append(e.Notes, p.Problems...)
	err = e.noteOtherFeatures(ctx, c, pod)
	return e, err
}

// noteProtection says what a hold on p guards against, and how to label target so that it guards against more.
func (e *explanation) noteProtection(p podview.Pod, target podview.Source, run apiclient.Commands) {
	if p.State == podview.NotOptedIn || p.State == podview.Ending || (p.State == podview.Released && p.Protect == "") {
		return
	}
	if !slices.Contains(e.Notes, p.Guarded()) {
		e.Notes = append(e.Notes, p.Guarded())
	}
	if next := (step{"guard against deletes too", labelCommand(run, target, hold.ProtectAll)}); p.Held && p.Protect == hold.ProtectEvictions && !slices.Contains(e.Next, next) {
		e.Next = append(e.Next, next)
	}
}

func (e *explanation) readEnforcement(ctx context.Context, c *apiclient.Client, namespace string) (enforcement, error) {
	f, err := readEnforcement(ctx, c, namespace, *e.operator)
	if f.unread {
		e.Incomplete = true
		e.Notes = append(e.Notes, "you may not list PodDisruptionBudgets in namespace "+namespace+", so only holds were checked there")
	}
	return f, err
}

// addPod adds what blocks pod's eviction, and notes whom an eviction would throw out.
func (e *explanation) addPod(pod *corev1.Pod, p podview.Pod, f enforcement) {
	e.Blockers = append(e.Blockers, blockersOf(pod, p, f)...)
	if p.Held && f.lapsed(pod) {
		e.Notes = append(e.Notes, fmt.Sprintf("pod %s/%s has no budget, so nothing enforces its hold (%s)", p.Namespace, p.Name, p.Message))
	}
	for _, terminal := range p.IdleTerminals {
		e.Notes = append(e.Notes, fmt.Sprintf("evicting pod %s/%s would end an idle terminal: %s", p.Namespace, p.Name, terminal))
	}
}

// about makes pod the subject of b's message.
func (b blocker) about(pod *corev1.Pod) blocker {
	b.Kind, b.Namespace, b.Name = "Pod", pod.Namespace, pod.Name
	b.Message = fmt.Sprintf("Pod %s/%s %s", pod.Namespace, pod.Name, b.Message)
	return b
}

// blockersOf follows the Eviction API: our webhook answers first, and then the budgets.
func blockersOf(pod *corev1.Pod, p podview.Pod, f enforcement) []blocker {
	var found []blocker
	add := func(b blocker) { found = append(found, b.about(pod)) }
	blocks := p.Held && !f.lapsed(pod)
	if blocks {
		add(holdBlocker(pod, p, f))
	}
	if pod.DeletionTimestamp != nil || podstatus.Finished(pod) || pod.Status.Phase == corev1.PodPending {
		return found
	}
	var others []*policyv1.PodDisruptionBudget
	var names []string
	for i := range f.budgets {
		switch b := &f.budgets[i]; {
		case !hold.Selects(b, pod):
		case hold.BudgetOwner(b) == nil:
			others, names = append(others, b), append(names, b.Name)
		case !p.Held:
			add(leftoverBlocker(pod, b.Name, f))
		}
	}
	describe := f.run.Kubectl(slices.Concat([]string{"describe", "pdb"}, names, []string{"-n", pod.Namespace})...)
	switch {
	case len(others) > 1:
		add(blocker{
			Reason:  blockedByOverlap,
			Message: "is selected by the PodDisruptionBudgets " + strings.Join(names, " and ") + ". The API server answers its eviction with HTTP 500, which aborts kubectl drain.",
			Next:    []step{{"see their selectors, of which only one may match", describe}},
		})
	case len(others) == 1 && hold.Refuses(others[0], pod):
		s := others[0].Status
		add(blocker{
			Reason:  blockedByBudget,
			Message: "is covered by PodDisruptionBudget " + names[0] + ", which allows no disruption.",
			Details: []string{fmt.Sprintf("It has %s and needs %d. It is not holdfast's, and has no deadline.", output.Count(int(s.CurrentHealthy), "healthy pod"), s.DesiredHealthy)},
			Next:    []step{{"see what it needs, then add replicas or relax it", describe}},
		})
	case len(others) == 1 && blocks:
		found[0].Details = append(found[0].Details, "PodDisruptionBudget "+names[0]+" also selects the pod, and allows a disruption. If holdfast's webhook is down, the overlap aborts a drain with HTTP 500.")
	}
	return found
}
