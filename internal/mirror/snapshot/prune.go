package snapshot

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
)

// Prune deletes the parts and Secrets that nothing uses or reserves, except those in keep. It is safe
// beside any Save, however old the inventory is. Some take a second call, so it returns the times at
// which one is due.
func (s *Store) Prune(ctx context.Context, inventory Inventory, keep Versions, now time.Time) (again []time.Time, err error) {
	soon := now.Add(time.Second)
	for _, item := range inventory.unused() {
		_, kept := keep[item.Name]
		switch {
		case kept:
		case item.Role() == RoleSecret && !metav1.HasAnnotation(item.ObjectMeta, annotationUnused):
			again, err = append(again, soon), errors.Join(err, s.markUnused(ctx, item.Name))
		default:
			err = errors.Join(err, s.Delete(ctx, item))
		}
	}
	for _, item := range inventory {
		r, found := reservationOf(&item)
		switch until := r.At.Time().Add(abandonAfter); {
		case !found || item.isContent():
		case now.Before(until):
			again = append(again, until)
		default:
			again, err = append(again, soon), errors.Join(err, s.abandon(ctx, &item))
		}
	}
	return again, err
}

// unused returns nothing if any snapshot's summary is damaged, since that snapshot may use anything.
func (inventory Inventory) unused() (found []*Item) {
	needed := sets.New[string]()
	for _, item := range inventory {
		summary, ok := item.Summary()
		if !ok && item.IsSnapshot() {
			return nil
		}
		reserved, _ := reservationOf(&item)
		needed.Insert(summary.Uses...).Insert(reserved.Names...)
	}
	for i := range inventory {
		if item := &inventory[i]; item.isContent() && !needed.Has(item.Name) {
			found = append(found, item)
		}
	}
	return found
}

// markUnused does not patch, since the destination's Role may not. A mark that proves wrong does no harm.
func (s *Store) markUnused(ctx context.Context, name string) error {
	secret := &corev1.Secret{}
	if found, err := s.get(ctx, name, secret); !found {
		return err
	}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, annotationUnused, "true")
	return s.write(ctx, secret)
}

// DeletedAt is when the snapshot's retention started, or zero.
func (i *Item) DeletedAt() time.Time {
	return v1alpha1.Timestamp(i.Annotations[AnnotationDeletedAt]).Time()
}

// SetDeletedAt starts a snapshot's retention, or ends it if at is zero, and updates item.
func (s *Store) SetDeletedAt(ctx context.Context, item *Item, at time.Time) error {
	if at.IsZero() {
		return s.annotate(ctx, &item.ObjectMeta, AnnotationDeletedAt, "")
	}
	return s.annotate(ctx, &item.ObjectMeta, AnnotationDeletedAt, retentionStart(at))
}

func retentionStart(at time.Time) string { return string(v1alpha1.NewTimestamp(apitime.RoundUp(at))) }
