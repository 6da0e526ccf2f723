package snapshot

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

// No snapshot ever names a part or Secret that is gone, however many processes save and prune at once
// and however late a request arrives. That rests on resourceVersions alone, not on locks or clocks:
//
//  1. A save reserves on the snapshot the names that it is about to add, before it looks for them. Its
//     last write applies only to that version of the snapshot, so the reservation stands until then.
//  2. Prune deletes only what its inventory shows neither used nor reserved, and only the listed version.
//  3. So a deletion that threatens a save was decided before the reservation, and the save defeats it
//     by leaving the object at a later version. It annotates a part. Many snapshots can share a Secret, so
//     to spare each a write, Prune deletes only one that is marked unused, and the save removes the mark.

// abandonAfter is how long a reservation keeps what a failed save has written, for the next try.
const abandonAfter = 10 * time.Minute

type reservation struct {
	At    v1alpha1.Timestamp `json:"at"`
	Names []string           `json:"names"`
}

// reservationOf treats a reservation that cannot be parsed as empty and long abandoned.
func reservationOf(meta metav1.Object) (r reservation, found bool) {
	text, found := meta.GetAnnotations()[annotationReserved]
	if found && json.Unmarshal([]byte(text), &r) != nil {
		r = reservation{}
	}
	return r, found
}

// reserve makes sure that head, which is not stored yet if it has no version, uses or reserves all of names.
func (s *Store) reserve(ctx context.Context, head *v1alpha1.StateSnapshot, names []string, now time.Time) error {
	summary, _ := summaryOf(head)
	added := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(summary.Uses, name) })
	if earlier, _ := reservationOf(head); sets.New(earlier.Names...).HasAll(added...) {
		return nil
	}
	text, err := json.Marshal(reservation{At: v1alpha1.NewTimestamp(now), Names: added})
	if err != nil {
		return err
	}
	if head.ResourceVersion != "" {
		return s.annotate(ctx, &head.ObjectMeta, annotationReserved, string(text))
	}
	// A create has no precondition that could stop it from arriving late, so the save's last write must be an update.
	metav1.SetMetaDataAnnotation(&head.ObjectMeta, annotationReserved, string(text))
	return s.write(ctx, head)
}

// placeholder stands for a snapshot that is not stored yet.
func (s *Store) placeholder(name string) *v1alpha1.StateSnapshot {
	return &v1alpha1.StateSnapshot{ObjectMeta: s.meta(name, roleReserved), Spec: v1alpha1.StateSnapshotSpec{FormatVersion: FormatVersion}}
}

// abandon ends a reservation. If the save that made it is still in progress, its last write then fails.
func (s *Store) abandon(ctx context.Context, item *Item) error {
	if item.Role() == roleReserved {
		return s.Delete(ctx, item)
	}
	return s.annotate(ctx, &item.ObjectMeta, annotationReserved, "")
}
