package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kinds"
	"github.com/holdfast-operator/holdfast/internal/snapshot"
)

const (
	// largeFrom is the size at which a capture waits for its turn before it reads more.
	largeFrom = 2 << 20
	// maxReferencedKinds bounds the watches that the authors of source objects can make us open.
	maxReferencedKinds = 64
)

var errTooLarge = &kinds.Problem{Reason: "TooLarge", Message: fmt.Sprintf("its state and references exceed %d MiB", snapshot.MaxBytes>>20)}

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
			return nil, false, &kinds.Problem{Reason: "Unreadable", Message: err.Error()}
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
		return &kinds.Problem{Reason: "InvalidReference", Message: s.References + fmt.Sprintf(format, args...)}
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

// capture reads one object's state. It is all or nothing.
type capture struct {
	*run
	store *snapshot.Store
	size  int
	// hasTurn is set while the capture holds the turn of large snapshots.
	hasTurn bool
}

func (c *capture) close() {
	if c.hasTurn {
		<-c.large
	}
}

// draft returns nil for an object with no state at all.
func (c *capture) draft(ctx context.Context, o object, obj *unstructured.Unstructured) (*snapshot.Draft, error) {
	s := c.sources[o.source]
	fields, hasState, err := s.read(obj)
	if err != nil {
		return nil, err
	}
	refs, err := s.referencesOf(o.source, obj)
	if c.ledger.refers(o, refs); err != nil || (!hasState && len(refs) == 0) {
		return nil, err
	}
	document := snapshot.Document{Fields: fields, Source: v1alpha1.SnapshotSource{
		Cluster: c.cluster, APIVersion: s.APIVersion, Kind: s.Kind, Namespace: o.Namespace, Name: o.Name, UID: string(obj.GetUID()),
	}}
	draft := &snapshot.Draft{Source: document.Source, OnlyReferences: !hasState}
	secretBytes := 0
	for _, ref := range refs {
		stored, secret, size, err := c.readReference(ctx, o, ref)
		if err == nil {
			err = c.grow(ctx, size)
		}
		if err != nil {
			return nil, err
		}
		if document.References = append(document.References, stored); secret != nil {
			draft.Secrets, secretBytes = append(draft.Secrets, secret), secretBytes+size
		}
	}
	if draft.Encoded, err = document.Encode(); err == nil && len(draft.Encoded)+secretBytes > snapshot.MaxBytes {
		err = errTooLarge
	}
	return draft, err
}

func (c *capture) grow(ctx context.Context, by int) error {
	if c.size += by; c.size > snapshot.MaxBytes {
		return errTooLarge
	}
	if c.size < largeFrom || c.hasTurn {
		return nil
	}
	select {
	case c.large <- struct{}{}:
		c.hasTurn = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// readReference returns a Secret apart from the reference, which then only names its copy.
func (c *capture) readReference(ctx context.Context, o object, ref reference) (stored snapshot.Reference, secret *corev1.Secret, size int, err error) {
	stored = snapshot.Reference{APIVersion: ref.apiVersion, Kind: ref.kind, Name: ref.Name}
	kind, err := c.followReferences(ctx, ref.referencedKind)
	if err != nil {
		return stored, nil, 0, err
	}
	obj, err := c.kinds.Objects.Resource(kind.Resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		c.ledger.read(o, ref, "")
		return stored, nil, 0, &kinds.Problem{Reason: "ReferenceMissing", Message: fmt.Sprintf("it refers to %s %s, which does not exist", ref.kind, ref.Name)}
	}
	if err != nil {
		return stored, nil, 0, fmt.Errorf("read %s %s: %w", ref.kind, ref.Name, err)
	}
	c.ledger.read(o, ref, obj.GetResourceVersion())

	if (schema.GroupKind{Group: kind.Resource.Group, Kind: kind.Name}) != secretKind {
		stored.Object, size, err = snapshot.Pack(portable(obj))
		return stored, nil, size, err
	}
	var source corev1.Secret
	if runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &source) != nil {
		return stored, nil, 0, errors.New("Secret " + ref.Name + " cannot be decoded")
	}
	if secret, err = c.store.CopySecret(&source); err != nil {
		return stored, nil, 0, &kinds.Problem{Reason: "InvalidReference", Message: err.Error()}
	}
	stored.Secret = secret.Name
	return stored, secret, secret.Size(), nil
}

// portable strips an object of its status and of all that its cluster assigned.
func portable(obj *unstructured.Unstructured) map[string]any {
	name, labels, annotations := obj.GetName(), obj.GetLabels(), snapshot.PortableAnnotations(obj.GetAnnotations())
	delete(obj.Object, "metadata")
	delete(obj.Object, "status")
	obj.SetName(name)
	if len(labels) > 0 {
		obj.SetLabels(labels)
	}
	if len(annotations) > 0 {
		obj.SetAnnotations(annotations)
	}
	return obj.Object
}

// followReferences starts to watch a referenced kind the first time that it is needed.
func (r *run) followReferences(ctx context.Context, ref referencedKind) (kinds.Kind, error) {
	r.state.Lock()
	f, started := r.referenced[ref]
	r.state.Unlock()
	if started {
		return f.kind, nil
	}
	namespaces := r.sources[ref.source].Namespaces
	kind, err := r.kinds.Find(ctx, ref.apiVersion, ref.kind)
	if err == nil && !kind.Namespaced {
		err = &kinds.Problem{Reason: "InvalidReference", Message: "it refers to a " + ref.kind + ", which is not in any namespace"}
	}
	if err == nil {
		err = r.kinds.Require(ctx, kind, namespaces, "get", "list", "watch")
	}
	if err != nil {
		return kind, err
	}

	r.state.Lock()
	defer r.state.Unlock()
	if _, started := r.referenced[ref]; !started {
		if len(r.referenced) >= maxReferencedKinds {
			return kind, &kinds.Problem{Reason: "InvalidReference", Message: fmt.Sprintf("the mirror's objects refer to more than %d kinds", maxReferencedKinds)}
		}
		r.referenced[ref] = followed{kind, r.kinds.FollowVersions(r.ctx, kind, namespaces, referenceSink{r.ledger, ref})}
	}
	return kind, nil
}

// referencesErr is why changes to some referenced kind are not being seen, or nil.
func (r *run) referencesErr() (first error) {
	r.state.Lock()
	defer r.state.Unlock()
	for _, f := range r.referenced {
		if err := f.feed.Err(); err != nil && !errors.Is(err, kinds.ErrNotSynced) && (first == nil || err.Error() < first.Error()) {
			first = err
		}
	}
	return first
}
