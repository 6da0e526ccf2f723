package signal

import (
	"cmp"
	"maps"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// Object is all that Signals need to know of one object. It is kept for every object of a target's kind.
type Object struct {
	// labels are the object's own, as they would be with no Signal. An effect can then never change what a
	// selector matches, which could make it come and go for ever.
	labels   labelSet
	enrolled bool
	// Claims has what each Signal has set.
	Claims map[string]Claim
}

// Claim is what one Signal has set on an object.
type Claim struct {
	Effect Effect
	// Drifted is set if someone has changed or removed a part of it since.
	Drifted bool
	// Overruled is set if another Signal's value is in force for one of its keys.
	Overruled bool
}

func (c Claim) equal(other Claim) bool {
	return c.Drifted == other.Drifted && c.Overruled == other.Overruled && maps.Equal(c.Effect, other.Effect)
}

// Read keeps no reference to obj.
func Read(obj *unstructured.Unstructured) *Object {
	labels := obj.GetLabels()
	o := &Object{enrolled: labels[hold.LabelPodUID] == string(obj.GetUID())}
	for _, c := range itemsOf(obj, "status", "conditions") {
		for _, name := range c.signals() {
			o.claim(name, sortCondition+":"+c.text("type"), "", c.text("status") != "True", false)
		}
	}
	for key, e := range readRecord(obj) {
		inForce, _ := e.value()
		p := partOf(obj, key)
		current, found := p.get()
		intact := found && current == inForce
		for name, value := range e.By {
			if p.sort == sortCondition {
				_, intact = o.Claims[name].Effect[key]
			}
			o.claim(name, key, value, !intact, value != inForce)
		}
		if p.sort == sortLabel && intact {
			if delete(labels, p.name); e.Was != nil {
				labels[p.name] = *e.Was
			}
		}
	}
	o.labels = internLabels(labels)
	return o
}

func (o *Object) claim(name, key, value string, drifted, overruled bool) {
	if o.Claims == nil {
		o.Claims = map[string]Claim{}
	}
	c := o.Claims[name]
	if c.Effect == nil {
		c.Effect = Effect{}
	}
	c.Effect[key] = value
	o.Claims[name] = Claim{c.Effect, c.Drifted || drifted, c.Overruled || overruled}
}

// Equal reports whether no Signal could tell the two apart.
func (o *Object) Equal(other *Object) bool {
	return o.enrolled == other.enrolled && slices.Equal(o.labels, other.labels) && maps.EqualFunc(o.Claims, other.Claims, Claim.equal)
}

// labelSet is a labels.Labels that takes 8 bytes for each label which another object has too.
type labelSet []unique.Handle[label]

type label struct{ key, value string }

func internLabels(labels map[string]string) labelSet {
	set := make(labelSet, 0, len(labels))
	for key, value := range labels {
		set = append(set, unique.Make(label{key, value}))
	}
	slices.SortFunc(set, func(a, b unique.Handle[label]) int { return cmp.Compare(a.Value().key, b.Value().key) })
	return set
}

func (s *labelSet) Lookup(key string) (value string, found bool) {
	for _, l := range *s {
		if l.Value().key == key {
			return l.Value().value, true
		}
	}
	return "", false
}

func (s *labelSet) Has(key string) bool {
	_, found := s.Lookup(key)
	return found
}

func (s *labelSet) Get(key string) string {
	value, _ := s.Lookup(key)
	return value
}
