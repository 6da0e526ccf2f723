package signal

import (
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
)

// record is the content of AnnotationRecord, by key. It is written in the same patch as the labels, annotations
// and taints that it describes, so no crash can part them. A condition names its Signals in its own message, and
// is in the record only if it has replaced another.
type record map[string]entry

type entry struct {
	// By has the value that each Signal asks for.
	By map[string]string `json:"by"`
	// Was is what the object had before, which for a condition is its JSON.
	Was *string `json:"was,omitempty"`
}

// value returns the value in force. Where Signals differ, the first by name decides, so they never fight.
func (e entry) value() (value string, claimed bool) {
	if len(e.By) == 0 {
		return "", false
	}
	return e.By[slices.Min(slices.Collect(maps.Keys(e.By)))], true
}

// readRecord returns an empty record for one that is missing or has been mangled.
func readRecord(obj *unstructured.Unstructured) record {
	text, found := part{obj, sortAnnotation, AnnotationRecord}.get()
	var r record
	if !found || json.Unmarshal([]byte(text), &r) != nil || r == nil {
		return record{}
	}
	return r
}

func (r record) writeTo(obj *unstructured.Unstructured) {
	maps.DeleteFunc(r, func(_ string, e entry) bool { return len(e.By) == 0 })
	var text *string
	if len(r) > 0 {
		data, _ := json.Marshal(r) // Maps of strings always encode.
		text = new(string(data))
	}
	part{obj, sortAnnotation, AnnotationRecord}.set(text)
}

// part is one label, annotation or taint of an object, whether or not it is there.
type part struct {
	obj        *unstructured.Unstructured
	sort, name string
}

func partOf(obj *unstructured.Unstructured, key string) part {
	sort, name := splitKey(key)
	return part{obj, sort, name}
}

func (p part) get() (value string, found bool) {
	if p.sort != sortTaint {
		value, found, _ = unstructured.NestedString(p.obj.Object, "metadata", p.sort+"s", p.name)
		return value, found
	}
	taints := itemsOf(p.obj, "spec", "taints")
	if i := slices.IndexFunc(taints, p.isTaint); i >= 0 {
		return taints[i].text("value"), true
	}
	return "", false
}

// set removes the part if value is nil.
func (p part) set(value *string) {
	old, found := p.get()
	switch {
	case value == nil && !found, value != nil && found && old == *value:
	case p.sort == sortTaint:
		taints := slices.DeleteFunc(itemsOf(p.obj, "spec", "taints"), p.isTaint)
		if value != nil {
			taint := taintOf(p.name, *value)
			taints = append(taints, item{"key": taint.Key, "value": taint.Value, "effect": string(taint.Effect)})
		}
		setItems(p.obj, taints, "spec", "taints")
	case value == nil:
		unstructured.RemoveNestedField(p.obj.Object, "metadata", p.sort+"s", p.name)
	default:
		_ = unstructured.SetNestedField(p.obj.Object, *value, "metadata", p.sort+"s", p.name) // Metadata is always a map.
	}
}

// outlivedItsRecord reports whether this is a label that we set on a Deployment. kubectl rollout undo replaces all of
// a Deployment's annotations, the record among them, and leaves its labels.
func (p part) outlivedItsRecord() bool {
	return p.sort == sortLabel && p.obj.GroupVersionKind().GroupKind() == kindDeployment &&
		slices.ContainsFunc(p.obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			var owned struct {
				Metadata struct {
					Labels map[string]struct{} `json:"f:labels"`
				} `json:"f:metadata"`
			}
			if entry.Manager != identity.Manager || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil {
				return false
			}
			_, found := owned.Metadata.Labels["f:"+p.name]
			return found
		})
}

func (p part) isTaint(taint item) bool { return taint.text("key")+":"+taint.text("effect") == p.name }

// item is a taint or a condition. It keeps the fields that we do not know.
type item map[string]any

func (i item) text(field string) string {
	value, _ := i[field].(string)
	return value
}

// signals returns the Signals that have set a condition.
func (i item) signals() []string { return hold.SignalsBehind(i.text("reason"), i.text("message")) }

// itemsOf returns a new slice of obj's own items, or none unless the field is a list of maps.
func itemsOf(obj *unstructured.Unstructured, path ...string) []item {
	items, _ := listAt(obj, path...)
	return items
}

func listAt(obj *unstructured.Unstructured, path ...string) (items []item, wellFormed bool) {
	value, _, err := unstructured.NestedFieldNoCopy(obj.Object, path...)
	list, isList := value.([]any)
	for _, element := range list {
		fields, isMap := element.(map[string]any)
		if !isMap {
			return nil, false
		}
		items = append(items, fields)
	}
	return items, err == nil && (isList || value == nil)
}

func setItems(obj *unstructured.Unstructured, items []item, path ...string) {
	if len(items) == 0 {
		unstructured.RemoveNestedField(obj.Object, path...)
		return
	}
	list := make([]any, len(items))
	for i := range items {
		list[i] = map[string]any(items[i])
	}
	_ = unstructured.SetNestedField(obj.Object, list, path...) // A write that has no effect is reported.
}
