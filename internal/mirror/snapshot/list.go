package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

const pageSize = 250

// Summary is what a listing needs to know of a snapshot.
type Summary struct {
	Source  v1alpha1.SnapshotSource `json:"source"`
	TakenAt v1alpha1.Timestamp      `json:"takenAt"`
	Size    int64                   `json:"size"`
	// Uses names the snapshot's parts and Secrets.
	Uses []string `json:"uses,omitempty"`
}

func summaryOf(meta metav1.Object) (s Summary, ok bool) {
	if json.Unmarshal([]byte(meta.GetAnnotations()[AnnotationSummary]), &s) != nil || s.Source.Name == "" {
		return Summary{}, false
	}
	return s, true
}

// Item is the metadata of one stored object.
type Item struct{ metav1.PartialObjectMetadata }

// Role is one of the Role constants, unless the label was tampered with.
func (i *Item) Role() string { return i.Labels[LabelRole] }

// IsSnapshot tells a snapshot from the parts and Secrets that snapshots use, and from a reserved name.
func (i *Item) IsSnapshot() bool { return !i.isContent() && i.Role() != roleReserved }

func (i *Item) isContent() bool { return i.Role() == RolePart || i.Role() == RoleSecret }

// Summary returns false if the snapshot's summary is missing or damaged.
func (i *Item) Summary() (Summary, bool) { return summaryOf(i) }

// Inventory is everything in a store. Its Secrets were listed before its snapshots. Prune relies on that:
// a Secret that was written in between would otherwise look unused.
type Inventory []Item

// Inventory lists the store. It needs the right to list Secrets only if one is among what was written.
func (s *Store) Inventory(ctx context.Context, written func() Versions) (Inventory, error) {
	secrets, err := s.ListSecrets(ctx)
	if err != nil && (!apierrors.IsForbidden(err) || slices.ContainsFunc(slices.Collect(maps.Keys(written())), isSecretName)) {
		return nil, err
	}
	items, err := s.List(ctx)
	if err != nil {
		return nil, err
	}
	return append(items, secrets...), nil
}

// List returns the metadata of every snapshot and part, as of one moment.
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
	ours := labels.SelectorFromSet(s.labels())
	for next := ""; ; {
		page := &metav1.PartialObjectMetadataList{}
		page.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := s.Client.List(ctx, page, client.InNamespace(s.Namespace), client.MatchingLabels(s.labels()), client.Limit(pageSize), client.Continue(next))
		if err == nil && (page.ResourceVersion == "" || (next != "" && page.Continue == next)) {
			err = errUnexpectedReply
		}
		for _, item := range page.Items {
			if item.ResourceVersion == "" || !ours.Matches(labels.Set(item.Labels)) {
				err = errUnexpectedReply // If we took another cluster's snapshot for ours, we would let it expire.
			}
			item.SetGroupVersionKind(kind)
			item.ManagedFields = nil
			items = append(items, Item{item})
		}
		if err != nil {
			return nil, fmt.Errorf("list the %ss in namespace %s of the destination: %w", kind.Kind, s.Namespace, abridged{err})
		}
		if next = page.Continue; next == "" {
			return items, nil
		}
	}
}
