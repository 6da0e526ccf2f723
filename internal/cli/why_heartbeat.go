package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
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
	e := explanation{Blockers: policyBlockers(&p, false)}
	e.Summary = fmt.Sprintf("%s deletions by heartbeatpolicy/%s. It matches %s of kind %s: %d healthy, %d stale, %d marked.",
		e.verdict(), name, output.Count(int(s.Matched), "object"), p.Spec.Target.Kind, s.Healthy, s.Stale, s.Marked)
	if s.Pending+s.Exempt+s.Unreadable > 0 {
		e.Notes = []string{fmt.Sprintf("of the others, %d yet to report, %d exempt, %d unreadable", s.Pending, s.Exempt, s.Unreadable)}
	}
	if warning := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionWarning); warning != nil && warning.Status == metav1.ConditionTrue {
		e.Notes = append(e.Notes, warning.Message)
	}
	if tokens := heartbeat.ParseApproval(p.Annotations[heartbeat.AnnotationApproval]); len(tokens) > 0 {
		e.Notes = append(e.Notes, fmt.Sprintf("the deletion of %s was approved, and does not wait for the breaker", output.Count(len(tokens), "object")))
	}
	if s.Marked+s.Deleting > 0 {
		e.Next = []step{{"list what is marked", c.Commands().Holdfast("status", "marked", "-A")}}
	}
	if state, _ := policyState(&p); state == v1alpha1.ConditionBreakerOpen && p.Spec.Action == v1alpha1.ActionDelete {
		e.Next = append(e.Next, step{"see what an approval would delete", c.Commands().Holdfast("reap", "hbp/"+name, "--dry-run")})
	}
	return e, nil
}

// policyBlockers is what keeps a policy from deleting an object, which may be one that was approved.
func policyBlockers(p *v1alpha1.HeartbeatPolicy, approved bool) (blockers []blocker) {
	add := func(reason, message string) {
		blockers = append(blockers, blocker{Kind: policyKindName, Name: p.Name, Reason: reason, Message: "HeartbeatPolicy " + p.Name + ": " + message})
	}
	if state, message := policyState(p); state != heartbeat.ReasonObserving && (state != v1alpha1.ConditionBreakerOpen || !approved) {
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
	policies, err := e.addPolicies(ctx, c, obj)
	if err != nil {
		return e, err
	}
	e.noteSignals(obj, c.Commands())
	mark, marked := heartbeat.ReadMark(obj)
	switch {
	case obj.GetDeletionTimestamp() != nil:
		e.Blockers = nil
		e.Summary = fmt.Sprintf("%s is being deleted. Its finalizers: %s.", ref, cmp.Or(strings.Join(obj.GetFinalizers(), ", "), "none"))
		return e, nil
	case marked:
		e.Summary = strings.TrimSpace(fmt.Sprintf("%s %s. %s its deletion. %s", ref, describeMark(mark), e.verdict(), e.forecast(policies, obj, c.Now())))
		e.Notes = append(e.Notes, deletionEvents(ctx, c, obj, mark.Since)...)
	case len(policies) == 0 && !e.Incomplete:
		e.Summary = "No HeartbeatPolicy matches " + ref + "."
		return e, nil
	default:
		e.Summary = ref + " is not marked for deletion."
	}
	if !slices.ContainsFunc(e.Blockers, func(b blocker) bool { return b.Reason == blockedByExemption }) {
		e.Next = append(e.Next, exemptStep(c, gvk.GroupKind(), obj))
	}
	return e, nil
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

// noteOtherFeatures adds what Signals and HeartbeatPolicies do with a pod, a node or a workload to an explanation
// that is about holds.
func (e *explanation) noteOtherFeatures(ctx context.Context, c *apiclient.Client, typed client.Object) error {
	gvk, err := c.GroupVersionKindFor(typed)
	if err != nil {
		return err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return err
	}
	obj := &unstructured.Unstructured{Object: content}
	obj.SetGroupVersionKind(gvk)
	e.noteSignals(obj, c.Commands())
	var own explanation
	policies, err := own.addPolicies(ctx, c, obj)
	if err != nil {
		return err
	}
	if len(policies) > 0 {
		e.Notes = append(e.Notes, own.Notes...)
	}
	mark, marked := heartbeat.ReadMark(obj)
	if !marked {
		return nil
	}
	e.Notes = append(e.Notes, "it "+describeMark(mark))
	for _, b := range own.Blockers {
		e.Notes = append(e.Notes, b.Message)
	}
	if forecast := own.forecast(policies, obj, c.Now()); forecast != "" {
		e.Notes = append(e.Notes, forecast)
	}
	if mark.Policy != "" {
		e.Next = append(e.Next, step{"see what its policy will do", c.Commands().Holdfast("why", "heartbeatpolicy/"+mark.Policy)})
	}
	e.Next = append(e.Next, exemptStep(c, gvk.GroupKind(), obj))
	return nil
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
