package signal

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// Plan is what a Signal does to the objects that it selects.
type Plan struct {
	Name           string
	Target         v1alpha1.Target
	Effect         Effect
	UnknownTimeout time.Duration

	selector    labels.Selector
	maxAffected intstr.IntOrString
	// unenrolled is the effect on an object that holds do not manage, which for a pod leaves out the hold.
	unenrolled Effect
}

// NewPlan returns a requeue.Problem for anything that the author must mend. It fills in the CRD's defaults,
// so that it can read a Signal from a file.
func NewPlan(name string, spec v1alpha1.SignalSpec) (p *Plan, err error) {
	if spec.Unreadable != "" {
		return nil, requeue.Invalid("spec: a value of the wrong type or size is in %s", spec.Unreadable)
	}
	if spec.Target.APIVersion == "" || spec.Target.Kind == "" {
		return nil, requeue.Invalid("spec.target: set apiVersion and kind")
	}
	p = &Plan{Name: name, Target: spec.Target, maxAffected: *cmp.Or(spec.MaxAffected, new(intstr.FromString("40%")))}
	if p.selector, err = spec.Target.LabelSelector(); err != nil {
		return nil, requeue.Invalid("spec.target.selector: %v", err)
	}
	if p.Effect, err = parseEffect(spec.Effect, spec.Target.GroupKind()); err != nil {
		return nil, requeue.Invalid("spec.effect: %v", err)
	}
	if p.UnknownTimeout, err = cmp.Or(spec.UnknownTimeout, "10m").Parse(); err != nil {
		return nil, requeue.Invalid("spec.unknownTimeout: %v", err)
	}
	if !v1alpha1.IsCountOrShare(&p.maxAffected) {
		return nil, requeue.Invalid("spec.maxAffected: write a count such as 3, or a share from 0%% to 100%%")
	}
	if p.unenrolled = maps.Clone(p.Effect); spec.Target.GroupKind() == kindPod {
		delete(p.unenrolled, keyHold)
	}
	return p, nil
}

// Scope returns where the plan writes, and what.
func (p *Plan) Scope() *v1alpha1.EffectScope {
	return &v1alpha1.EffectScope{KindReference: p.Target.KindReference, Namespaces: p.Target.Namespaces, Keys: p.Effect.Keys()}
}

// Covers reports whether the plan's scope has all that an earlier one had.
func (p *Plan) Covers(earlier v1alpha1.EffectScope) bool {
	within := func(some, all []string) bool {
		return !slices.ContainsFunc(some, func(s string) bool { return !slices.Contains(all, s) })
	}
	return earlier.GroupKind() == p.Target.GroupKind() && within(earlier.Keys, p.Effect.Keys()) &&
		(len(p.Target.Namespaces) == 0 || within(kinds.OrAll(earlier.Namespaces), p.Target.Namespaces))
}

// matches reports whether the target has an object of its kind, which may be nil.
func (p *Plan) matches(key types.NamespacedName, o *Object) bool {
	return o != nil && (len(p.Target.Namespaces) == 0 || slices.Contains(p.Target.Namespaces, key.Namespace)) && p.selector.Matches(&o.labels)
}

// Concerns reports whether a change to an object can change the plan's Decision. A new or deleted object has one nil.
func (p *Plan) Concerns(key types.NamespacedName, before, after *Object) bool {
	was, is := cmp.Or(before, &Object{}), cmp.Or(after, &Object{})
	matches := p.matches(key, after)
	return p.matches(key, before) != matches || (matches && was.enrolled != is.enrolled) || !was.Claims[p.Name].equal(is.Claims[p.Name])
}

// effectOn is what a selected object gets.
func (p *Plan) effectOn(key types.NamespacedName, o *Object) Effect {
	switch {
	case !p.matches(key, o):
		return nil
	case !o.enrolled:
		return p.unenrolled
	}
	return p.Effect
}

// Keep is the Want that adds nothing, and takes away only what the spec no longer asks for.
func (p *Plan) Keep(key types.NamespacedName, o *Object) Effect {
	return o.Claims[p.Name].Effect.common(p.effectOn(key, o))
}
