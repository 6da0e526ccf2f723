package signal

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// rewrite brings one Signal's claim on an object to the effect that is wanted. Its steps change the object in place.
type rewrite struct {
	signal string
	want   Effect
	// written has every key that the Signal may have set. Whoever can annotate an object can forge its record, and
	// must not be able to make us remove a taint or set a label which they could not.
	written []string
	now     time.Time
}

// step is one write.
type step struct {
	edit   func(*unstructured.Unstructured)
	status bool
}

// steps are in an order that is safe to stop anywhere: a condition that we replace is in the record before it
// is overwritten, and stays there until it is back.
func (w rewrite) steps() []step {
	return []step{{w.dropConditions, true}, {w.editParts, false}, {w.addConditions, true}}
}

func (w rewrite) dropConditions(obj *unstructured.Unstructured) {
	var kept []item
	changed := false
	for _, c := range itemsOf(obj, "status", "conditions") {
		key, names := sortCondition+":"+c.text("type"), c.signals()
		if _, wanted := w.want[key]; wanted || !slices.Contains(names, w.signal) {
			kept = append(kept, c)
			continue
		}
		changed = true
		var original item
		if others := slices.DeleteFunc(names, func(name string) bool { return name == w.signal }); len(others) > 0 {
			c["message"] = hold.SignalsMessage(others)
			kept = append(kept, c)
		} else if was := readRecord(obj)[key].Was; was != nil && key != keyHold && json.Unmarshal([]byte(*was), &original) == nil &&
			original.text("type") == c.text("type") && original.signals() == nil {
			kept = append(kept, original)
		}
	}
	if changed {
		setItems(obj, kept, "status", "conditions")
	}
}

func (w rewrite) addConditions(obj *unstructured.Unstructured) {
	conditions, wellFormed := listAt(obj, "status", "conditions")
	for _, key := range w.want.Keys() {
		if !isCondition(key) || !wellFormed {
			continue
		}
		i := indexOfCondition(conditions, key)
		if i < 0 {
			i, conditions = len(conditions), append(conditions, nil)
		}
		names := conditions[i].signals()
		if names == nil || conditions[i].text("status") != "True" {
			_, name := splitKey(key)
			conditions[i] = item{"type": name, "status": "True", "reason": hold.ReasonSignal, "lastTransitionTime": hold.Timestamp(w.now)}
		}
		conditions[i]["message"] = hold.SignalsMessage(slices.Compact(slices.Sorted(slices.Values(append(names, w.signal)))))
		setItems(obj, conditions, "status", "conditions")
	}
}

func indexOfCondition(conditions []item, key string) int {
	return slices.IndexFunc(conditions, func(c item) bool { return sortCondition+":"+c.text("type") == key })
}

// editParts sets and restores labels, annotations and taints, and brings the record up to date.
func (w rewrite) editParts(obj *unstructured.Unstructured) {
	r := readRecord(obj)
	for key, e := range r {
		if _, found := partOf(obj, key).get(); !found && !isCondition(key) {
			e.Was = nil // Someone has removed it, so that is how they want it afterwards.
			r[key] = e
		}
		_, claimed := e.By[w.signal]
		if _, wanted := w.want[key]; claimed && !wanted {
			w.release(obj, key, e)
		}
	}
	for _, key := range w.want.Keys() {
		r[key] = w.claim(obj, key, r[key])
	}
	r.writeTo(obj)
}

// release leaves a value that someone has changed since we set it.
func (w rewrite) release(obj *unstructured.Unstructured, key string, e entry) {
	ours, _ := e.value()
	delete(e.By, w.signal)
	p := partOf(obj, key)
	if current, found := p.get(); isCondition(key) || !slices.Contains(w.written, key) || (found && current != ours) {
		return
	}
	if value, claimed := e.value(); claimed {
		p.set(&value)
	} else {
		p.set(e.Was)
	}
}

// claim saves any value that is not ours, be it from before the effect or from an edit since.
func (w rewrite) claim(obj *unstructured.Unstructured, key string, e entry) entry {
	p := partOf(obj, key)
	if isCondition(key) {
		conditions := itemsOf(obj, "status", "conditions")
		if i := indexOfCondition(conditions, key); i >= 0 && conditions[i].signals() == nil {
			original, _ := json.Marshal(conditions[i]) // It was decoded from JSON.
			e.Was = new(string(original))
		}
		if e.Was == nil {
			return e
		}
	} else if current, found := p.get(); found {
		if ours, claimed := e.value(); (claimed && current != ours) || (!claimed && (current != w.want[key] || !p.outlivedItsRecord())) {
			e.Was = &current
		}
	}
	by := map[string]string{}
	maps.Copy(by, e.By)
	by[w.signal], e.By = w.want[key], by
	if value, _ := e.value(); !isCondition(key) {
		p.set(&value)
	}
	return e
}
