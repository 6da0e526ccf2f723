package mirror

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

// read returns the chosen fields that are set, with the list of references last, and whether any of
// the chosen ones holds state.
func (s *source) read(obj *unstructured.Unstructured) (fields []snapshot.Field, hasState bool, err error) {
	paths := s.fields
	if s.references != nil {
		paths = append(slices.Clip(paths), *s.references)
	}
	for i, path := range paths {
		value, found, err := path.Get(obj.Object)
		if err != nil {
			return nil, false, requeue.Waiting("Unreadable", err.Error())
		}
		if keys, _ := path.Keys(); found {
			fields = append(fields, snapshot.Field{Path: keys, Value: value})
		}
		hasState = hasState || (i < len(s.fields) && !snapshot.Empty(value))
	}
	return fields, hasState, nil
}

// referencesOf returns each object that obj refers to, once. They are always in obj's own namespace.
func (s *source) referencesOf(index int, obj *unstructured.Unstructured) (refs []reference, err error) {
	if s.references == nil {
		return nil, nil
	}
	invalid := func(format string, args ...any) error {
		return requeue.Waiting("InvalidReference", s.References+fmt.Sprintf(format, args...))
	}
	value, found, _ := s.references.Get(obj.Object) // read has reported a failure.
	items, isList := value.([]any)
	switch {
	case found && !isList:
		return nil, invalid(" is not a list")
	case len(items) > snapshot.MaxReferences:
		return nil, invalid(" has more than %d items", snapshot.MaxReferences)
	}
	for i, item := range items {
		fields, _ := item.(map[string]any)
		text := func(key string) string {
			value, _, _ := unstructured.NestedString(fields, "resourceRef", key)
			return value
		}
		ref := reference{referencedKind{index, text("apiVersion"), text("kind")}, types.NamespacedName{Namespace: obj.GetNamespace(), Name: text("name")}}
		if ref.apiVersion == "" || ref.kind == "" || ref.Name == "" {
			return nil, invalid("[%d] needs resourceRef with apiVersion, kind and name", i)
		}
		if len(rest.IsValidPathSegmentName(ref.Name)) > 0 {
			return nil, invalid("[%d] has a name that no object can have", i)
		}
		if namespace := text("namespace"); namespace != "" && namespace != ref.Namespace {
			return nil, invalid("[%d] names another namespace", i)
		}
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}
