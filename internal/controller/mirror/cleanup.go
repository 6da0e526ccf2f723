package mirror

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

const (
	// cleanupPause keeps a stream of changes from having the store listed without a break.
	cleanupPause = time.Second
	// cleanupInterval finds what no watch reports: the deletion of an object that had left the selector.
	cleanupInterval = time.Hour
)

// cleanUp starts and ends the retention of snapshots whose source is gone, and prunes what no snapshot uses.
func (s *syncReconciler) cleanUp(ctx context.Context, r *run, now time.Time) (reconcile.Result, error) {
	store := r.destination.store()
	if pause := requeue.Until(now, r.cleanedAt.Add(cleanupPause)); store == nil || pause > 0 {
		return requeue.Result(ctx, nil, pause)
	}
	// The pause counts from the end, because a large store takes longer than that to list.
	defer func() { r.cleanedAt = s.clock.Now() }()
	items, err := store.Inventory(ctx, r.index.Written)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	// A snapshot that has lost its labels is not listed, but is about to be mended, so keep all that we wrote.
	again, err := store.Prune(ctx, items, r.index.Written(), now)
	for i := range items {
		if items[i].IsSnapshot() {
			expiry, itemErr := s.applyRetention(ctx, r, store, &items[i], now)
			again, err = append(again, expiry), errors.Join(err, itemErr)
		}
	}
	return requeue.Result(ctx, err, requeue.Until(now, again...), cleanupInterval)
}

// applyRetention returns when a snapshot expires, or zero. One expires only if its source is confirmed
// gone: an object that the mirror merely no longer selects keeps its snapshot.
func (s *syncReconciler) applyRetention(ctx context.Context, r *run, store *snapshot.Store, item *snapshot.Item, now time.Time) (time.Time, error) {
	summary, ok := item.Summary()
	if !ok {
		return time.Time{}, nil
	}
	deletedAt := item.DeletedAt()
	if expiry := deletedAt.Add(r.plan.Retention); !deletedAt.IsZero() && now.Before(expiry) {
		return expiry, nil
	}
	if item.Role() != snapshot.RoleReplaced {
		gone, err := s.sourceIsGone(ctx, r, summary.Source)
		switch {
		case err != nil || (!gone && deletedAt.IsZero()):
			return time.Time{}, err
		case !gone:
			// An object of its name is back, and may be waiting for this very state.
			return time.Time{}, store.SetDeletedAt(ctx, item, time.Time{})
		}
	}
	if deletedAt.IsZero() {
		return apitime.Deadline(now, r.plan.Retention), store.SetDeletedAt(ctx, item, now)
	}
	if err := store.Delete(ctx, item); err != nil {
		return time.Time{}, err
	}
	s.events.Record(ctx, r.plan.Mirror, snapshotExpired(item.Name, r.plan.Mirror.Spec.Retention))
	r.queues.enqueueCleanup() // Its parts and Secrets may be unused now.
	return time.Time{}, nil
}

// sourceIsGone is false unless we can tell, for which the object's kind and namespace must be watched now.
func (s *syncReconciler) sourceIsGone(ctx context.Context, r *run, of v1alpha1.SnapshotSource) (bool, error) {
	i := slices.IndexFunc(r.plan.Sources, func(source *mirror.Source) bool {
		return source.GroupKind() == snapshot.KindOf(of) && (len(source.Namespaces) == 0 || slices.Contains(source.Namespaces, of.Namespace))
	})
	watch, started := r.watches.source(i)
	if !started || watch.feed.Err() != nil {
		return false, nil //nolint:nilerr // The mirror's status reports it, and the watch enqueues a cleanup when it recovers.
	}
	if _, known := r.index.Get(mirror.Object{Source: i, NamespacedName: types.NamespacedName{Namespace: of.Namespace, Name: of.Name}}); known {
		return false, nil
	}
	_, err := s.kinds.Metadata.Resource(watch.kind.Resource).Namespace(of.Namespace).Get(ctx, of.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return false, err
}
