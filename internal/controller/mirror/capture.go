package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

const (
	// largeFrom is the size at which a capture waits for its turn before it reads more.
	largeFrom = 2 << 20
	// turnPatience leaves a capture that gets its turn most of its time. In a longer queue each would
	// get it just before its deadline, and none would finish.
	turnPatience = 5 * time.Second
)

var (
	errUnreachable = errors.New("the destination cannot be reached")
	errNoTurn      = errors.New("another large snapshot is being copied")
	errTooLarge    = requeue.Waiting("TooLarge", fmt.Sprintf("its state and references exceed %d MiB", snapshot.MaxBytes>>20))
)

// capture is one copy of one object's state. It is all or nothing, and holds state only in packed form.
type capture struct {
	*run
	object object

	store   *snapshot.Store
	head    *v1alpha1.StateSnapshot
	headErr error

	// meta is the source with nothing but its kind and metadata.
	meta     *unstructured.Unstructured
	digest   [sha256.Size]byte
	fields   []snapshot.Field
	hasState bool
	refs     []reference
	stateErr error

	size int
	// hasTurn is set while the capture holds the turn of large snapshots.
	hasTurn bool
}

func (c *capture) close() {
	if c.hasTurn {
		<-c.large
	}
}

// subject has no UID, which only a read of the source can tell.
func (c *capture) subject() v1alpha1.SnapshotSource {
	s := c.sources[c.object.source]
	return v1alpha1.SnapshotSource{Cluster: c.cluster, APIVersion: s.APIVersion, Kind: s.Kind, Namespace: c.object.Namespace, Name: c.object.Name}
}

// readHead comes before readSource, so that a former leader that wakes up cannot store older state over
// its successor's. Its failure matters only if there is something to copy.
func (c *capture) readHead(ctx context.Context) {
	if c.store = c.destination(); c.store == nil {
		c.headErr = errUnreachable
		return
	}
	c.head, c.headErr = c.store.Head(ctx, snapshot.Name(c.mirror.Name, c.subject()))
}

func (c *capture) readSource(ctx context.Context, kind kinds.Kind) error {
	return c.kinds.Read(ctx, kind, c.object.NamespacedName, func(obj *unstructured.Unstructured) error {
		c.digest = sourceSink{c.run, c.object.source}.digest(obj)
		c.stateErr = c.takeState(obj)
		c.meta = &unstructured.Unstructured{Object: map[string]any{"metadata": obj.Object["metadata"]}}
		c.meta.SetGroupVersionKind(obj.GroupVersionKind())
		c.meta.SetManagedFields(nil)
		return nil
	})
}

func (c *capture) takeState(obj *unstructured.Unstructured) (err error) {
	s := c.sources[c.object.source]
	if c.fields, c.hasState, err = s.read(obj); err != nil {
		return err
	}
	if c.size, err = snapshot.PackFields(c.fields); err != nil {
		return err
	}
	c.refs, err = s.referencesOf(c.object.source, obj)
	return err
}

// copy stores the state, unless it must be skipped or e shows that it is stored already.
func (c *capture) copy(ctx context.Context, e entry) (outcome, error) {
	deleting := c.meta.GetDeletionTimestamp() != nil && !controllerutil.ContainsFinalizer(c.meta, sourceFinalizer(c.mirror.Name))
	switch {
	case deleting || snapshot.InOperation(c.meta):
		return outcome{skipped: true}, nil
	case c.headErr != nil:
		return outcome{}, c.headErr
	}
	c.ledger.refers(c.object, c.refs)
	if c.stateErr != nil || (!c.hasState && len(c.refs) == 0) {
		return outcome{skipped: true}, c.stateErr
	}
	draft, err := c.draft(ctx)
	if err != nil {
		return outcome{}, err
	}
	checksum := snapshot.Checksum(draft.Encoded)
	if checksum == e.checksum {
		return outcome{checksum: checksum, versions: e.versions}, nil
	}
	saved, err := c.store.Save(ctx, c.head, draft, c.clock.Now())
	switch {
	case errors.Is(err, snapshot.ErrEmptied):
		return outcome{skipped: true}, nil
	case errors.Is(err, snapshot.ErrNewerFormat):
		err = requeue.Waiting("NewerFormat", err.Error())
	case err == nil && saved.Wrote:
		writes.WithLabelValues(c.mirror.Name).Inc()
	}
	return outcome{checksum: checksum, versions: saved.Versions, leftOver: saved.LeftOver}, err
}

// draft adds the referenced objects to the fields.
func (c *capture) draft(ctx context.Context) (draft snapshot.Draft, err error) {
	document := snapshot.Document{Fields: c.fields, Source: c.subject()}
	document.Source.UID = string(c.meta.GetUID())
	draft = snapshot.Draft{Source: document.Source, OnlyReferences: !c.hasState}
	if err := c.grow(ctx, 0); err != nil {
		return draft, err
	}
	secretBytes := 0
	for _, ref := range c.refs {
		stored, secret, size, err := c.readReference(ctx, ref)
		if err == nil {
			err = c.grow(ctx, size)
		}
		if err != nil {
			return draft, err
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
	case <-time.After(turnPatience):
		return errNoTurn
	case <-ctx.Done():
		return ctx.Err()
	}
}

// readReference returns a Secret apart from the reference, which then only names its copy.
func (c *capture) readReference(ctx context.Context, ref reference) (stored snapshot.Reference, secret *corev1.Secret, size int, err error) {
	stored = snapshot.Reference{APIVersion: ref.apiVersion, Kind: ref.kind, Name: ref.Name}
	kind, err := c.followReferences(ctx, ref.referencedKind)
	if err != nil {
		return stored, nil, 0, err
	}
	err = c.kinds.Read(ctx, kind, ref.NamespacedName, func(obj *unstructured.Unstructured) (err error) {
		c.ledger.read(c.object, ref, obj.GetResourceVersion())
		if (schema.GroupKind{Group: kind.Resource.Group, Kind: kind.Name}) != secretKind {
			stored.Object, size, err = snapshot.Pack(portable(obj))
		} else if secret, err = c.copySecret(obj); err == nil {
			stored.Secret, size = secret.Name, secret.Size()
		}
		return err
	})
	if apierrors.IsNotFound(err) {
		c.ledger.read(c.object, ref, "")
		err = requeue.Waiting("ReferenceMissing", fmt.Sprintf("it refers to %s %s, which does not exist", ref.kind, ref.Name))
	}
	return stored, secret, size, err
}

func (c *capture) copySecret(obj *unstructured.Unstructured) (*corev1.Secret, error) {
	var source corev1.Secret
	if runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &source) != nil {
		return nil, errors.New("Secret " + obj.GetName() + " cannot be decoded")
	}
	secret, err := c.store.CopySecret(&source)
	if err != nil {
		return nil, requeue.Waiting("InvalidReference", err.Error())
	}
	return secret, nil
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
