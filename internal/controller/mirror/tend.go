package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

const (
	// tendSpacing keeps a stream of changes from listing the store without a pause.
	tendSpacing = time.Second
	// tendInterval finds what no watch reports: the deletion of an object that had left the selector.
	tendInterval = time.Hour
)

// tend starts and ends the retention of snapshots whose source is gone, and prunes what none uses.
func (s *syncReconciler) tend(ctx context.Context, r *run) (reconcile.Result, error) {
	store, now := r.destination(), s.clock.Now()
	if store == nil {
		return reconcile.Result{}, nil
	}
	if at := r.tendedAt.Add(tendSpacing); now.Before(at) {
		return requeue.Result(ctx, nil, requeue.Until(now, at))
	}
	defer func() { r.tendedAt = s.clock.Now() }()
	items, err := store.Inventory(ctx, r.ledger.storesSecrets)
	if err != nil {
		return reconcile.Result{}, err
	}
	// A snapshot that has lost its labels is not listed, but is about to be mended: keep what we wrote.
	again, err := store.Prune(ctx, items, r.ledger.written(), now)
	for i := range items {
		if items[i].IsSnapshot() {
			expiry, itemErr := s.retain(ctx, r, store, &items[i], now)
			again, err = append(again, expiry), errors.Join(err, itemErr)
		}
	}
	if err != nil {
		return requeue.Result(ctx, err)
	}
	return requeue.Result(ctx, nil, requeue.Until(now, append(again, now.Add(tendInterval))...))
}

// retain returns when a snapshot expires, or zero. One expires only if its source is confirmed gone:
// an object that the mirror merely no longer selects keeps its snapshot.
func (s *syncReconciler) retain(ctx context.Context, r *run, store *snapshot.Store, item *snapshot.Item, now time.Time) (time.Time, error) {
	summary, ok := item.Summary()
	if !ok {
		return time.Time{}, nil
	}
	deletedAt := item.DeletedAt()
	expiry := deletedAt.Add(r.retention)
	if !deletedAt.IsZero() && now.Before(expiry) {
		return expiry, nil
	}
	if item.Role() != snapshot.RoleReplaced {
		gone, err := r.gone(ctx, summary.Source)
		switch {
		case err != nil || (!gone && deletedAt.IsZero()):
			return time.Time{}, err
		case !gone:
			// An object of its name is back, and may be waiting for this very state.
			return time.Time{}, store.SetDeletedAt(ctx, item, time.Time{})
		}
	}
	if deletedAt.IsZero() {
		return apitime.Deadline(now, r.retention), store.SetDeletedAt(ctx, item, now)
	}
	if err := store.Delete(ctx, item); err != nil {
		return time.Time{}, err
	}
	s.board.Post(ctx, r.mirror, events.Notice{Reason: "SnapshotExpired", Message: fmt.Sprintf("Deleted snapshot %s, whose source has been gone for %s", item.Name, r.mirror.Spec.Retention)})
	r.tendSoon() // For its parts and Secrets.
	return time.Time{}, nil
}

// gone is false unless we can tell: the source's kind must be one that we are following now.
func (r *run) gone(ctx context.Context, of v1alpha1.SnapshotSource) (bool, error) {
	groupKind := schema.FromAPIVersionAndKind(of.APIVersion, of.Kind).GroupKind()
	i := slices.IndexFunc(r.sources, func(s *source) bool {
		return s.GroupKind() == groupKind && (len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, of.Namespace))
	})
	f, started := r.source(i)
	if !started || f.feed.Err() != nil {
		return false, nil //nolint:nilerr // The mirror's status reports it, and the feed's recovery brings us back.
	}
	if _, known := r.ledger.get(object{i, types.NamespacedName{Namespace: of.Namespace, Name: of.Name}}); known {
		return false, nil
	}
	_, err := r.kinds.Metadata.Resource(f.kind.Resource).Namespace(of.Namespace).Get(ctx, of.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return false, err
}
