package signal

import (
	"iter"
	"maps"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"
)

// Stage says for how long something has been selected.
type Stage uint8

// The stages. What has been selected for spec.for is Due.
const (
	Unselected Stage = iota
	Pending
	Due
)

// Selection is what one poll has selected: all of the target, or some names.
type Selection struct {
	All   Stage
	Names map[string]Stage
}

// of takes a name with no namespace to mean that name in any of the target's.
func (s *Selection) of(key types.NamespacedName) Stage {
	if key.Namespace == "" || len(s.Names) == 0 {
		return max(s.All, s.Names[key.Name])
	}
	return max(s.All, s.Names[key.Name], s.Names[key.String()])
}

// Decision says which objects to write. Its counts are from before those writes.
type Decision struct {
	Changes []Change

	Matched, Selected, Pending, Affected, Unmatched int
	// NotOptedIn counts the selected pods that cannot be held, and Overruled the objects on which another Signal's
	// value is in force.
	NotOptedIn, Overruled int
	// Limit is maxAffected as a count.
	Limit       int
	BreakerOpen bool

	plan      *Plan
	selection *Selection
}

// Change is an object whose effect is not the one that it should have.
type Change struct {
	Key      types.NamespacedName
	From, To Effect
}

// Decide is the one place that says which objects are affected. selection is nil while it is unknown, and then
// only Matched, Affected and Overruled are counted. objects is ranged over twice.
func Decide(p *Plan, objects iter.Seq2[types.NamespacedName, *Object], selection *Selection) Decision {
	d := Decision{plan: p, selection: selection}
	d.count(objects)
	for key, o := range objects {
		claim, affected := o.Claims[p.Name]
		if affected {
			d.Affected++
		}
		if claim.Overruled {
			d.Overruled++
		}
		if want := d.Want(key, o); !maps.Equal(want, claim.Effect) || (claim.Drifted && selection != nil) {
			d.Changes = append(d.Changes, Change{key, claim.Effect, want})
		}
	}
	return d
}

// count also sets the breaker.
func (d *Decision) count(objects iter.Seq2[types.NamespacedName, *Object]) {
	found := map[string]bool{}
	for key, o := range objects {
		if !d.plan.matches(key, o) {
			continue
		}
		if d.Matched++; d.selection == nil {
			continue
		}
		stage := d.selection.of(key)
		if stage == Unselected {
			continue
		}
		d.Selected++
		if _, affected := o.Claims[d.plan.Name]; !affected && stage == Pending {
			d.Pending++
		}
		if len(d.plan.effectOn(key, o)) < len(d.plan.Effect) {
			d.NotOptedIn++
		}
		if d.selection.All == Unselected {
			found[key.Name], found[cache.ObjectName(key).String()] = true, true
		}
	}
	if d.selection == nil {
		return
	}
	for name := range d.selection.Names {
		if !found[name] {
			d.Unmatched++
		}
	}
	d.Limit, _ = intstr.GetScaledValueFromIntOrPercent(&d.plan.maxAffected, d.Matched, true) // NewPlan has checked it.
	d.BreakerOpen = d.selection.All == Unselected && d.Selected > d.Limit
}

// Want is the decision for one object, which may have been read again since. An object that has the effect keeps
// it for as long as it is selected, so neither a restart nor the breaker takes it away.
func (d *Decision) Want(key types.NamespacedName, o *Object) Effect {
	_, affected := o.Claims[d.plan.Name]
	if d.selection == nil {
		return d.plan.Keep(key, o)
	}
	if stage := d.selection.of(key); stage == Unselected || (!affected && (stage == Pending || d.BreakerOpen)) {
		return nil
	}
	return d.plan.effectOn(key, o)
}
