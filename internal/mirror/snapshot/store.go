package snapshot

import (
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

var (
	snapshotKind = v1alpha1.GroupVersion.WithKind("StateSnapshot")
	secretKind   = corev1.SchemeGroupVersion.WithKind("Secret")
)

// Store is the snapshots of one mirror of one cluster. It touches nothing else in the namespace.
type Store struct {
	Client    client.Client
	Namespace string
	// Mirror and Cluster may be empty for a listing, which then has every one's snapshots.
	Mirror, Cluster string
}

// Versions has the resourceVersion of stored objects, by name. The names of Secrets, parts and
// snapshots cannot collide.
type Versions map[string]string

func (s *Store) labels() map[string]string {
	labels := map[string]string{LabelMirror: s.Mirror, LabelCluster: s.Cluster}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}

func (s *Store) meta(name, role string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: s.Namespace, Name: name, Labels: s.labels()}
	meta.Labels[LabelRole] = role
	return meta
}

// Head returns a snapshot's own StateSnapshot, without its parts and Secrets, or nil. It has no source while it is only reserved.
func (s *Store) Head(ctx context.Context, name string) (*v1alpha1.StateSnapshot, error) {
	head := &v1alpha1.StateSnapshot{}
	if found, err := s.get(ctx, name, head); !found {
		return nil, err
	}
	return head, nil
}

func (s *Store) get(ctx context.Context, name string, into client.Object) (found bool, err error) {
	err = s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, into)
	if err == nil {
		err = checkReply(into, name)
	}
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("read %s at the destination: %w", name, abridged{err})
	}
	return err == nil, nil
}

// Delete removes exactly the version that was listed.
func (s *Store) Delete(ctx context.Context, item *Item) error {
	return s.delete(ctx, &item.PartialObjectMetadata)
}

func (s *Store) delete(ctx context.Context, obj client.Object) error {
	err := s.Client.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete %s at the destination: %w", obj.GetName(), abridged{err})
	}
	return nil
}

// write creates obj, or replaces the version of it that was read.
func (s *Store) write(ctx context.Context, obj client.Object) (err error) {
	name := obj.GetName()
	if obj.GetResourceVersion() == "" {
		err = s.Client.Create(ctx, obj)
	} else {
		err = s.Client.Update(ctx, obj)
	}
	if err == nil {
		err = checkReply(obj, name)
	}
	if _, secret := obj.(*corev1.Secret); secret && mayQuote(err) {
		err = apierrors.NewBadRequest("validation or admission there refused the Secret; the message is withheld, since it may quote the data")
	}
	if err != nil {
		return fmt.Errorf("write %s at the destination: %w", name, abridged{err})
	}
	return nil
}

// mayQuote reports whether err comes from something that has looked inside the object.
func mayQuote(err error) bool {
	return err != nil && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || strings.Contains(strings.ToLower(err.Error()), "admission"))
}

// annotate sets an annotation on the version of a StateSnapshot that was read, or removes it if value
// is empty, and updates meta.
func (s *Store) annotate(ctx context.Context, meta *metav1.ObjectMeta, key, value string) error {
	before := &metav1.PartialObjectMetadata{ObjectMeta: *meta}
	before.SetGroupVersionKind(snapshotKind)
	after := before.DeepCopy()
	if delete(after.Annotations, key); value != "" {
		metav1.SetMetaDataAnnotation(&after.ObjectMeta, key, value)
	}
	err := s.Client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if err == nil {
		err = checkReply(after, meta.Name)
	}
	if err != nil {
		return fmt.Errorf("annotate %s at the destination: %w", meta.Name, abridged{err})
	}
	*meta = after.ObjectMeta
	return nil
}
