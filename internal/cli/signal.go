package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

const (
	signalKindName = "Signal"
	// maxAffectedShown is how many objects why names.
	maxAffectedShown = 20
)

var signalKind = &kind{
	gvk:           v1alpha1.GroupVersion.WithKind(signalKindName),
	aliases:       []string{"signals"},
	clusterScoped: true,
	columns:       []string{"STATE", "TARGET", "MATCHED", "SELECTED", "AFFECTED", "UNMATCHED"},
	wideColumns:   []string{"MESSAGE"},
	list:          listOf(&v1alpha1.SignalList{}, describeSignal),
	why:           whySignal,
}

// signalItem is a Signal in `holdfast status -o json`. Scripts depend on its fields.
type signalItem struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	State     string `json:"state"`
	Message   string `json:"message"`
	Target    string `json:"target"`
	Matched   int32  `json:"matched"`
	Selected  int32  `json:"selected"`
	Pending   int32  `json:"pending"`
	Affected  int32  `json:"affected"`
	Unmatched int32  `json:"unmatched"`
}

func describeSignal(s *v1alpha1.Signal) signalItem {
	item := signalItem{
		Kind: signalKindName, Name: s.Name, Target: s.Spec.Target.GroupKind().String(),
		Matched: s.Status.Matched, Selected: s.Status.Selected, Pending: s.Status.Pending, Affected: s.Status.Affected, Unmatched: s.Status.Unmatched,
	}
	find := func(kind string) *metav1.Condition { return meta.FindStatusCondition(s.Status.Conditions, kind) }
	switch ready, known, breaker := find(v1alpha1.ConditionReady), find(v1alpha1.ConditionKnown), find(v1alpha1.ConditionBreakerOpen); {
	case ready == nil || s.Status.ObservedGeneration != s.Generation:
		item.State, item.Message = stateNotObserved, "The operator has not acted on this version of the Signal"
	case known == nil || (ready.Status != metav1.ConditionTrue && ready.Reason != signal.ReasonUnknown):
		item.State, item.Message = ready.Reason, ready.Message
	case known.Status != metav1.ConditionTrue:
		item.State = signal.ReasonUnknown
		item.Message = fmt.Sprintf("Polls have failed since %s, so effects stay as they are: %s", hold.Timestamp(known.LastTransitionTime.Time), known.Message)
	case breaker != nil && breaker.Status == metav1.ConditionTrue:
		item.State, item.Message = v1alpha1.ConditionBreakerOpen, breaker.Message
	default:
		item.State, item.Message = signal.ReasonInForce, known.Message
	}
	return item
}

func (i signalItem) cells(time.Time) []string {
	return []string{i.State, i.Target, fmt.Sprint(i.Matched), fmt.Sprint(i.Selected), fmt.Sprint(i.Affected), fmt.Sprint(i.Unmatched), i.Message}
}

func whySignal(ctx context.Context, c *apiclient.Client, name string) (e explanation, err error) {
	var s v1alpha1.Signal
	if err := c.Get(ctx, client.ObjectKey{Name: name}, &s); err != nil {
		return e, err
	}
	item, run := describeSignal(&s), c.Commands()
	switch item.State {
	case signal.ReasonInForce:
	case stateNotObserved:
		e.Blockers = []blocker{{Kind: signalKindName, Name: name, Reason: item.State, Message: item.Message, Next: []step{checkOperator(run)}}}
	default:
		e.Blockers = []blocker{{Kind: signalKindName, Name: name, Reason: item.State, Message: item.Message}}
	}
	e.Summary = fmt.Sprintf("%s signal/%s. It matches %s of kind %s: %d selected, %d affected.",
		e.verdict(), name, output.Count(int(item.Matched), "object"), s.Spec.Target.Kind, item.Selected, item.Affected)
	if plan, err := signal.NewPlan(name, s.Spec); err == nil {
		e.Summary += " Its effect is " + plan.Effect.String() + "."
	}
	if item.State == signal.ReasonInForce {
		e.Summary += " " + item.Message + "."
	}
	if item.Pending > 0 {
		e.Notes = append(e.Notes, fmt.Sprintf("%d not yet selected for %s, which spec.for asks.", item.Pending, s.Spec.For))
	}
	if item.Unmatched > 0 {
		e.Notes = append(e.Notes, fmt.Sprintf("no object in the target has %s that select gives; `holdfast signal test` prints those of a reply.", output.Count(int(item.Unmatched), "name")))
	}
	if warning := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionWarning); warning != nil && warning.Status == metav1.ConditionTrue {
		e.Notes = append(e.Notes, warning.Message+".")
	}
	if s.Spec.HTTP != nil && s.DeletionTimestamp == nil {
		e.Next = []step{{"poll it now", run.Holdfast("signal", "poll", name)}}
	}
	return e, e.noteAffected(ctx, c, &s)
}

// noteAffected reads the objects themselves, since the status only counts them.
func (e *explanation) noteAffected(ctx context.Context, c *apiclient.Client, s *v1alpha1.Signal) error {
	if s.Status.EffectsIn == nil || s.Status.Affected == 0 {
		return nil
	}
	anyKind, err := c.AnyKind()
	if err != nil {
		return err
	}
	_, keys, err := signal.Leftovers(ctx, anyKind, s.Name, *s.Status.EffectsIn, signal.Nothing)
	if err != nil {
		e.Incomplete, e.Notes = true, append(e.Notes, "the affected objects were not read: "+err.Error())
	} else if len(keys) > 0 {
		var names []string
		for _, key := range keys {
			names = append(names, cache.ObjectName(key).String())
		}
		e.Notes = append(e.Notes, "it affects "+some(names, maxAffectedShown)+".")
	}
	return nil
}

// noteSignals names the Signal behind each effect on obj. It needs no right to read Signals.
func (e *explanation) noteSignals(obj *unstructured.Unstructured, run apiclient.Commands) {
	claims := signal.Read(obj).Claims
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		// Whoever can annotate the object can write any name here.
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			continue
		}
		note := fmt.Sprintf("Signal %s gives it %s", name, plaintext.Line(claims[name].Effect.String(), 1024))
		if claims[name].Overruled {
			note += ", but another Signal's value is in force"
		}
		e.Notes, e.Next = append(e.Notes, note), append(e.Next, whySignalStep(run, name))
	}
}

func whySignalStep(run apiclient.Commands, name string) step {
	return step{"see the Signal", run.Holdfast("why", "signal/"+name)}
}
