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
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kinds"
	"github.com/holdfast-operator/holdfast/internal/notice"
	"github.com/holdfast-operator/holdfast/internal/retry"
	"github.com/holdfast-operator/holdfast/internal/snapshot"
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
		return retry.At(now, at), nil
	}
	defer func() { r.tendedAt = s.clock.Now() }()
	items, err := r.list(ctx, store)
	if err != nil {
		return reconcile.Result{}, err
	}
	expiries := []time.Time{now.Add(tendInterval)}
	for i := range items {
		if items[i].IsSnapshot() {
			expiry, itemErr := s.retain(ctx, r, store, &items[i], now)
			expiries, err = append(expiries, expiry), errors.Join(err, itemErr)
		}
	}
	switch {
	case len(unused(items)) == 0:
	case r.mayPrune():
		err = errors.Join(err, r.prune(ctx, store))
	default:
		expiries = append(expiries, s.clock.Now().Add(2*tendSpacing))
	}
	if err != nil {
		return retry.OnError(err)
	}
	return retry.At(now, expiries...), nil
}

// retain returns when a snapshot expires, or zero. One expires only if its source is confirmed gone:
// an object that the mirror merely no longer selects keeps its snapshot.
func (s *syncReconciler) retain(ctx context.Context, r *run, store *snapshot.Store, item *snapshot.Item, now time.Time) (time.Time, error) {
	summary, ok := item.Summary()
	if !ok {
		return time.Time{}, nil
	}
	deletedAt := v1alpha1.Timestamp(item.Annotations[snapshot.AnnotationDeletedAt]).Time()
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
		return now.Add(r.retention + time.Second), store.SetDeletedAt(ctx, item, now)
	}
	if err := store.Delete(ctx, item); err != nil {
		return time.Time{}, err
	}
	s.board.Post(ctx, r.mirror, notice.Notice{Reason: "SnapshotExpired", Message: fmt.Sprintf("Deleted snapshot %s, whose source has been gone for %s", item.Name, r.mirror.Spec.Retention)})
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

// mayPrune is false until every object has been tried once. What an earlier run stored before it was cut
// short looks unused until then, although the write that uses it may still be on its way.
func (r *run) mayPrune() bool {
	if r.surveyed || !r.sourcesTried.Load() {
		return r.surveyed
	}
	for i := range r.sources {
		if f, started := r.source(i); started && errors.Is(f.feed.Err(), kinds.ErrNotSynced) {
			return false
		}
	}
	r.surveyed = r.ledger.allTried()
	return r.surveyed
}

// prune lists the store again while no snapshot is being saved, and deletes what is unused then.
func (r *run) prune(ctx context.Context, store *snapshot.Store) error {
	r.pruning.Lock()
	defer r.pruning.Unlock()
	items, err := r.list(ctx, store)
	if err != nil {
		return err
	}
	// A snapshot that has lost its labels is not listed, but is about to be mended.
	written := r.ledger.written()
	for _, item := range unused(items) {
		if _, needed := written[item.Name]; !needed {
			err = errors.Join(err, store.Delete(ctx, item))
		}
	}
	return err
}

// unused returns the parts and Secrets that no snapshot uses. It returns none if a snapshot does not say what it uses.
func unused(items []snapshot.Item) (found []*snapshot.Item) {
	used := sets.New[string]()
	for i := range items {
		if items[i].IsSnapshot() {
			summary, ok := items[i].Summary()
			if !ok {
				return nil
			}
			used.Insert(summary.Uses...)
		}
	}
	for i := range items {
		if !items[i].IsSnapshot() && !used.Has(items[i].Name) {
			found = append(found, &items[i])
		}
	}
	return found
}
