package snapshot

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	Mirror    string
	// Cluster may be empty for List, to see the mirror's snapshots from every cluster.
	Cluster string
}

// Versions has the resourceVersion of stored objects, by name. The names of Secrets, parts and
// snapshots cannot collide.
type Versions map[string]string

// Summary is what a listing needs to know of a snapshot.
type Summary struct {
	Source  v1alpha1.SnapshotSource `json:"source"`
	TakenAt v1alpha1.Timestamp      `json:"takenAt"`
	Size    int64                   `json:"size"`
	// Uses names the snapshot's parts and Secrets.
	Uses []string `json:"uses,omitempty"`
}

// Item is the metadata of one stored object.
type Item struct{ metav1.PartialObjectMetadata }

// Role is one of the Role constants, unless the label was tampered with.
func (i *Item) Role() string { return i.Labels[LabelRole] }

// IsSnapshot tells a snapshot from the parts and Secrets that snapshots use.
func (i *Item) IsSnapshot() bool { return i.Role() != RolePart && i.Role() != RoleSecret }

// Summary returns false if the snapshot's summary is missing or damaged.
func (i *Item) Summary() (s Summary, ok bool) {
	err := json.Unmarshal([]byte(i.Annotations[AnnotationSummary]), &s)
	return s, err == nil && s.Source.Name != ""
}

func (s *Store) labels() client.MatchingLabels {
	labels := client.MatchingLabels{LabelMirror: s.Mirror}
	if s.Cluster != "" {
		labels[LabelCluster] = s.Cluster
	}
	return labels
}

func (s *Store) meta(name, role string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: s.Namespace, Name: name, Labels: s.labels()}
	meta.Labels[LabelRole] = role
	return meta
}

// List returns the metadata of every snapshot and part.
func (s *Store) List(ctx context.Context) ([]Item, error) {
	items, err := s.list(ctx, snapshotKind)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the destination does not serve StateSnapshots: apply config/destination there: %w", err)
	}
	return items, err
}

// ListSecrets returns the metadata of every stored Secret.
func (s *Store) ListSecrets(ctx context.Context) ([]Item, error) { return s.list(ctx, secretKind) }

func (s *Store) list(ctx context.Context, kind schema.GroupVersionKind) (items []Item, err error) {
	for next := ""; ; {
		page := &metav1.PartialObjectMetadataList{}
		page.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := s.Client.List(ctx, page, client.InNamespace(s.Namespace), s.labels(), client.Limit(500), client.Continue(next)); err != nil {
			return nil, fmt.Errorf("list %ss at the destination: %w", kind.Kind, abridged{err})
		}
		for _, item := range page.Items {
			item.SetGroupVersionKind(kind)
			item.ManagedFields = nil
			items = append(items, Item{item})
		}
		if next = page.Continue; next == "" {
			return items, nil
		}
	}
}

// Head returns the named snapshot as it is stored, or nil.
func (s *Store) Head(ctx context.Context, name string) (*v1alpha1.StateSnapshot, error) {
	head := &v1alpha1.StateSnapshot{}
	if found, err := s.get(ctx, name, head); !found {
		return nil, err
	}
	return head, nil
}

func (s *Store) get(ctx context.Context, name string, into client.Object) (found bool, err error) {
	err = s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, into)
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("read %s at the destination: %w", name, abridged{err})
	}
	return err == nil, nil
}

// Delete removes exactly the version that was listed.
func (s *Store) Delete(ctx context.Context, item *Item) error {
	err := s.Client.Delete(ctx, &item.PartialObjectMetadata, client.Preconditions{UID: &item.UID, ResourceVersion: &item.ResourceVersion})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete %s at the destination: %w", item.Name, abridged{err})
	}
	return nil
}

// Content is a snapshot that has been read whole and verified.
type Content struct {
	Document
	// Secrets has the original of each referenced Secret, by the name of its copy.
	Secrets  map[string]*corev1.Secret
	Versions Versions
}

// Load reads a snapshot's parts and Secrets, and checks every checksum. A mirror that is still running
// may prune them meanwhile; ErrDamaged then calls for reading the head again.
func (s *Store) Load(ctx context.Context, head *v1alpha1.StateSnapshot) (Content, error) {
	c := Content{Secrets: map[string]*corev1.Secret{}, Versions: Versions{head.Name: head.ResourceVersion}}
	if head.Spec.FormatVersion > FormatVersion {
		return c, fmt.Errorf("%w, in format %d", ErrNewerFormat, head.Spec.FormatVersion)
	}
	need := func(name string, into client.Object) error {
		found, err := s.get(ctx, name, into)
		if err == nil && !found {
			err = fmt.Errorf("%w: %s is missing", ErrDamaged, name)
		}
		c.Versions[name] = into.GetResourceVersion()
		return err
	}
	compressed := head.Spec.Data
	for _, name := range head.Spec.Parts {
		var part v1alpha1.StateSnapshot
		if err := need(name, &part); err != nil {
			return c, err
		}
		compressed = append(compressed, part.Spec.Data...)
	}
	var err error
	if c.Document, err = decode(head.Spec, compressed); err != nil {
		return c, err
	}
	for _, ref := range c.References {
		if ref.Secret == "" {
			continue
		}
		var stored corev1.Secret
		if err := need(ref.Secret, &stored); err != nil {
			return c, err
		}
		if c.Secrets[ref.Secret], err = s.originalOf(&stored); err != nil {
			return c, err
		}
	}
	return c, nil
}
