package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

// Reasons for which a policy deletes nothing that no condition or Event has.
const (
	blockedByReport    = "ReportOnly"
	blockedByExemption = "Exempt"
)

func whyPolicy(ctx context.Context, c *apiclient.Client, name string) (explanation, error) {
	var p v1alpha1.HeartbeatPolicy
	if err := c.Get(ctx, client.ObjectKey{Name: name}, &p); err != nil {
		return explanation{}, err
	}
	s := p.Status
	e := explanation{Blockers: policyBlockers(&p)}
	e.Summary = fmt.Sprintf("%s deletions by heartbeatpolicy/%s. It matches %s of kind %s: %d healthy, %d stale, %d marked.",
		e.verdict(), name, output.Count(int(s.Matched), "object"), p.Spec.Target.Kind, s.Healthy, s.Stale, s.Marked)
	if s.Pending+s.Exempt+s.Unreadable > 0 {
		e.Notes = []string{fmt.Sprintf("of the others, %d yet to report, %d exempt, %d unreadable", s.Pending, s.Exempt, s.Unreadable)}
	}
	if s.Marked+s.Deleting > 0 {
		e.Next = []step{{"list what is marked", c.Commands().Holdfast("status", "marked", "-A")}}
	}
	return e, nil
}

func policyBlockers(p *v1alpha1.HeartbeatPolicy) (blockers []blocker) {
	add := func(reason, message string) {
		blockers = append(blockers, blocker{Kind: policyKindName, Name: p.Name, Reason: reason, Message: "HeartbeatPolicy " + p.Name + ": " + message})
	}
	if state, message := policyState(p); state != heartbeat.ReasonObserving {
		add(state, message)
	}
	if p.Spec.Action != v1alpha1.ActionDelete {
		add(blockedByReport, "Its action is Report, so it only marks")
	} else if p.Status.Deleting >= p.Spec.MaxConcurrent {
		add(heartbeat.ReasonMaxConcurrent, fmt.Sprintf("It has %s in flight, which is all that maxConcurrent allows", output.Count(int(p.Status.Deleting), "deletion")))
	}
	return blockers
}

// foreignKind looks up a kind that args name and that is not one of our own. It also returns args with the
// kind's usual name in place of what was typed.
func foreignKind(c *apiclient.Client, args []string) (*kind, []string, error) {
	if len(args) == 0 {
		return nil, args, nil
	}
	word, _, slash := strings.Cut(args[0], "/")
	if word == "" || kinds.find(word) != nil || (!slash && len(args) == 1) {
		return nil, args, nil
	}
	gvk, err := c.KindFor(word)
	if err != nil {
		return nil, nil, err
	}
	k := &kind{gvk: gvk, why: func(ctx context.Context, c *apiclient.Client, name string) (explanation, error) {
		return whyObject(ctx, c, gvk, name)
	}}
	return k, append([]string{k.String() + args[0][len(word):]}, args[1:]...), nil
}

// whyObject explains what HeartbeatPolicies will do with an object of any kind.
func whyObject(ctx context.Context, c *apiclient.Client, gvk schema.GroupVersionKind, name string) (explanation, error) {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(gvk)
	if err := c.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: name}, obj); err != nil {
		return explanation{}, err
	}
	e, ref := explanation{Namespace: obj.GetNamespace()}, qualified(gvk.GroupKind(), name)
	policies, err := e.matchingPolicies(ctx, c, gvk.GroupKind(), obj)
	if err != nil {
		return e, err
	}
	for i := range policies {
		e.Blockers = slices.Concat(e.Blockers, objectBlockers(&policies[i], obj), policyBlockers(&policies[i]))
	}
	mark, marked := heartbeat.ReadMark(obj)
	switch {
	case obj.GetDeletionTimestamp() != nil:
		e.Blockers = nil
		e.Summary = fmt.Sprintf("%s is being deleted. Its finalizers: %s.", ref, cmp.Or(strings.Join(obj.GetFinalizers(), ", "), "none"))
		return e, nil
	case marked:
		e.Summary = fmt.Sprintf("%s %s. %s its deletion.", ref, describeMark(mark), e.verdict())
		if len(e.Blockers) == 0 && len(policies) > 0 {
			e.Summary += fmt.Sprintf(" Unless it recovers, it goes at %s at the earliest.", hold.Timestamp(earliestDeletion(policies, mark)))
		}
		e.Notes = append(e.Notes, deletionEvents(ctx, c, obj, mark.Since)...)
	case len(policies) == 0 && !e.Incomplete:
		e.Summary = "No HeartbeatPolicy matches " + ref + "."
		return e, nil
	default:
		e.Summary = ref + " is not marked for deletion."
	}
	if !slices.ContainsFunc(e.Blockers, func(b blocker) bool { return b.Reason == blockedByExemption }) {
		e.Next = []step{exemptStep(c, gvk.GroupKind(), obj)}
	}
	return e, nil
}

// matchingPolicies returns the policies that match obj, and adds a note about each.
func (e *explanation) matchingPolicies(ctx context.Context, c *apiclient.Client, of schema.GroupKind, obj metav1.Object) ([]v1alpha1.HeartbeatPolicy, error) {
	policies, err := readPolicies(ctx, c)
	if apierrors.IsForbidden(err) {
		e.Incomplete, e.Notes = true, append(e.Notes, "you may not list HeartbeatPolicies, so only the object's own mark was checked")
	} else if err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	policies = slices.DeleteFunc(policies, func(p v1alpha1.HeartbeatPolicy) bool { return !p.Spec.Target.Matches(of, obj) })
	for _, p := range policies {
		e.Notes = append(e.Notes, fmt.Sprintf("HeartbeatPolicy %s matches it: staleAfter %s, deletionGracePeriod %s, action %s",
			p.Name, p.Spec.StaleAfter, p.Spec.DeletionGracePeriod, p.Spec.Action))
	}
	return policies, nil
}

// objectBlockers is what, in the object itself, makes the policy leave it alone.
func objectBlockers(p *v1alpha1.HeartbeatPolicy, obj *unstructured.Unstructured) []blocker {
	h := heartbeat.Timing{}.Describe(obj)
	if source, err := heartbeat.NewSource(p.Spec.Heartbeat); err == nil && h.Err == nil && p.Spec.Heartbeat.Lease == nil {
		_, h.Err = source.Read(obj)
	}
	b := blocker{Kind: obj.GetKind(), Namespace: obj.GetNamespace(), Name: obj.GetName(), Message: "HeartbeatPolicy " + p.Name + " leaves it alone: "}
	switch {
	case h.Exempt:
		b.Reason, b.Message = blockedByExemption, b.Message+"it has the annotation "+heartbeat.AnnotationExempt
	case h.Err != nil:
		b.Reason, b.Message = heartbeat.ReasonUnreadable, b.Message+h.Err.Error()
	default:
		return nil
	}
	return []blocker{b}
}

// earliestDeletion is a lower bound: the operator times every wait on a clock of its own.
func earliestDeletion(policies []v1alpha1.HeartbeatPolicy, mark heartbeat.Mark) time.Time {
	times := []time.Time{mark.Since}
	for _, p := range policies {
		t, err := heartbeat.ParseTiming(p.Spec.Timing)
		if err != nil || p.Status.ObservedSince == nil {
			continue
		}
		times = append(times, mark.Since.Add(t.Grace), p.Status.ObservedSince.Add(t.StaleAfter+t.Grace))
		if breaker := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionBreakerOpen); breaker != nil {
			times = append(times, breaker.LastTransitionTime.Add(max(t.StaleAfter, t.Grace)))
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// deletionEvents quotes the Events for what only the operator can see, such as a held pod or a refused deletion.
func deletionEvents(ctx context.Context, c *apiclient.Client, obj metav1.Object, since time.Time) (notes []string) {
	var events corev1.EventList
	q := apiclient.Query{Namespace: cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault), Fields: "involvedObject.uid=" + string(obj.GetUID())}
	if err := c.Read(ctx, &events, q); err != nil {
		return []string{"its Events, which would name a held pod or a refused deletion, were not read: " + err.Error()}
	}
	for _, event := range events.Items {
		if (event.Reason == heartbeat.ReasonDeletionBlocked || event.Reason == heartbeat.ReasonReapFailed) && !event.EventTime.Time.Before(since) {
			notes = append(notes, fmt.Sprintf("at %s the operator reported: %s", hold.Timestamp(event.EventTime.Time), event.Message))
		}
	}
	return notes
}

// noteMark adds a pod's or a node's mark to an explanation that is about evictions.
func (e *explanation) noteMark(c *apiclient.Client, kindName string, obj metav1.Object) {
	mark, marked := heartbeat.ReadMark(obj)
	if !marked {
		return
	}
	e.Notes = append(e.Notes, "it "+describeMark(mark))
	if mark.Policy != "" {
		e.Next = append(e.Next, step{"see what its policy will do", c.Commands().Holdfast("why", "heartbeatpolicy/"+mark.Policy)})
	}
	e.Next = append(e.Next, exemptStep(c, schema.GroupKind{Kind: kindName}, obj))
}

func describeMark(mark heartbeat.Mark) string {
	if mark.Policy == "" {
		return "has a mark for deletion that cannot be read"
	}
	return fmt.Sprintf("was marked for deletion by HeartbeatPolicy %s at %s: %s", mark.Policy, hold.Timestamp(mark.Since), mark.Reason)
}

func exemptStep(c *apiclient.Client, of schema.GroupKind, obj metav1.Object) step {
	args := []string{"annotate", qualified(of, obj.GetName()), "--overwrite", heartbeat.AnnotationExempt + "=true"}
	if obj.GetNamespace() != "" {
		args = append(args, "-n", obj.GetNamespace())
	}
	return step{"exempt it from every HeartbeatPolicy", c.Commands().Kubectl(args...)}
}
