package mirror

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/fieldpath"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

// Source is one kind of a Plan. The kind is looked up later, so that a missing one hurts no other.
type Source struct {
	v1alpha1.MirrorSource
	SelectorText string

	index     int
	finalizer string
	// paths has the path of each of Fields, and then that of References if it is set.
	paths []fieldpath.Path
}

// State is what a mirror takes from one source object.
type State struct {
	// Fields has the chosen fields that are set, and then the list of references. They are packed, in Size bytes.
	Fields []snapshot.Field
	Size   int
	// HasValues is false if all of the chosen fields are empty.
	HasValues bool
	// References has each object once. They are always in the source object's own namespace.
	References []Reference
}

// State returns a stalled requeue.Problem if obj cannot be copied until it is edited.
func (s *Source) State(obj *unstructured.Unstructured) (state State, err error) {
	if state.Fields, state.HasValues, err = s.fields(obj); err != nil {
		return state, err
	}
	if state.Size, err = snapshot.PackFields(state.Fields); err == nil && s.References != "" {
		state.References, err = s.references(obj)
	}
	return state, err
}

// Digest is a hash of everything in a source object that matters to the mirror.
type Digest [sha256.Size]byte

// Digest lets the mirror ignore any other change to obj without a request.
func (s *Source) Digest(obj *unstructured.Unstructured) Digest {
	fields, _, err := s.fields(obj)
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(struct { // It was decoded from JSON.
		UID                                        types.UID
		Fields                                     []snapshot.Field
		Unreadable, Deleting, Paused, HasFinalizer bool
	}{obj.GetUID(), fields, err != nil, obj.GetDeletionTimestamp() != nil, snapshot.InOperation(obj), slices.Contains(obj.GetFinalizers(), s.finalizer)})
	return Digest(hash.Sum(nil))
}

func (s *Source) fields(obj *unstructured.Unstructured) (fields []snapshot.Field, hasValues bool, err error) {
	for i, path := range s.paths {
		value, found, err := path.Get(obj.Object)
		if err != nil {
			return nil, false, &requeue.Problem{Reason: ReasonUnreadable, Message: err.Error()}
		}
		if keys, _ := path.Keys(); found {
			fields = append(fields, snapshot.Field{Path: keys, Value: value})
		}
		hasValues = hasValues || (i < len(s.Fields) && !snapshot.Empty(value))
	}
	return fields, hasValues, nil
}

func (s *Source) references(obj *unstructured.Unstructured) (refs []Reference, err error) {
	invalid := func(format string, args ...any) error {
		return &requeue.Problem{Reason: ReasonInvalidReference, Message: s.References + fmt.Sprintf(format, args...)}
	}
	value, found, _ := s.paths[len(s.Fields)].Get(obj.Object) // fields has read this path without an error.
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
		ref := Reference{ReferencedKind{s.index, text("apiVersion"), text("kind")}, types.NamespacedName{Namespace: obj.GetNamespace(), Name: text("name")}}
		switch namespace := text("namespace"); {
		case ref.APIVersion == "" || ref.Kind == "" || ref.Name == "":
			return nil, invalid("[%d] needs resourceRef with apiVersion, kind and name", i)
		case len(rest.IsValidPathSegmentName(ref.Name)) > 0:
			return nil, invalid("[%d] has a name that no object can have", i)
		case namespace != "" && namespace != ref.Namespace:
			return nil, invalid("[%d] names another namespace", i)
		case !slices.Contains(refs, ref):
			refs = append(refs, ref)
		}
	}
	return refs, nil
}
