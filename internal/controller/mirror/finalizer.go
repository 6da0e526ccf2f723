package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
)

// mirrorFinalizer keeps a mirror until its finalizers are off its sources.
const mirrorFinalizer = "holdfast.dev/source-finalizers"

// finalize puts our finalizer on a source, or lets a deleted one go once it is copied or time is up.
// For one that it still holds, it returns when that will be.
func (s *syncReconciler) finalize(ctx context.Context, r *run, kind kinds.Kind, obj *unstructured.Unstructured, copied bool) (time.Time, error) {
	deleted := obj.GetDeletionTimestamp()
	if deleted == nil {
		return time.Time{}, r.guard(ctx, kind, obj, r.finalCopy > 0)
	}
	uncopied := !copied && controllerutil.ContainsFinalizer(obj, sourceFinalizer(r.mirror.Name))
	if giveUpAt := apitime.Deadline(deleted.Time, r.finalCopy); uncopied && s.clock.Now().Before(giveUpAt) {
		return giveUpAt, nil
	}
	err := r.guard(ctx, kind, obj, false)
	if err == nil && uncopied {
		s.board.Post(ctx, r.mirror, events.Notice{Warning: true, Reason: "FinalCopyTimedOut", Related: obj, Message: fmt.Sprintf(
			"%s %s was let go after finalCopyTimeout, without a copy of its final state", kind.Name, kinds.KeyOf(obj))})
	}
	return time.Time{}, err
}

// guard adds or removes our finalizer. It lets go of only the version that was read, so that a change
// made since then is copied first.
func (r *run) guard(ctx context.Context, kind kinds.Kind, obj *unstructured.Unstructured, on bool) error {
	finalizer := sourceFinalizer(r.mirror.Name)
	if controllerutil.ContainsFinalizer(obj, finalizer) == on {
		return nil
	}
	moved := false
	err := r.kinds.Edit(ctx, kind, kinds.KeyOf(obj), func(now *metav1.PartialObjectMetadata) bool {
		if on {
			return now.DeletionTimestamp == nil && controllerutil.AddFinalizer(now, finalizer)
		}
		moved = now.ResourceVersion != obj.GetResourceVersion()
		return !moved && controllerutil.RemoveFinalizer(now, finalizer)
	})
	if moved {
		return apierrors.NewConflict(kind.Resource.GroupResource(), obj.GetName(), errors.New("it has changed since it was copied"))
	}
	return err
}

// placeFinalizers makes ready for a run that guards targets, which may be none. It takes the mirror's
// finalizer off every other object, and records where new ones may be before any is put there.
func (m *mirrorReconciler) placeFinalizers(ctx context.Context, mirror *v1alpha1.StateMirror, targets []v1alpha1.Target) error {
	for _, where := range mirror.Status.FinalizersIn {
		if err := m.sweep(ctx, mirror, where, targets); err != nil {
			return err
		}
	}
	if len(targets) > 0 {
		if err := status.AddFinalizer(ctx, m.client, mirror, mirrorFinalizer); err != nil {
			return err
		}
	}
	if !equality.Semantic.DeepEqual(mirror.Status.FinalizersIn, targets) {
		before := mirror.DeepCopy()
		mirror.Status.FinalizersIn = targets
		if err := status.Write(ctx, m.client, before, mirror); err != nil {
			return err
		}
	}
	if len(targets) == 0 {
		return status.RemoveFinalizer(ctx, m.client, mirror, mirrorFinalizer)
	}
	return nil
}

// sweep returns a requeue.Problem if we may no longer touch the objects. Unlike a mark, a finalizer that
// is left behind does harm, so the mirror waits and says so.
func (m *mirrorReconciler) sweep(ctx context.Context, mirror *v1alpha1.StateMirror, where v1alpha1.Target, keep []v1alpha1.Target) error {
	unchanged := slices.ContainsFunc(keep, func(t v1alpha1.Target) bool { return equality.Semantic.DeepEqual(t, where) })
	if selector, err := where.LabelSelector(); unchanged && err == nil && selector.Empty() {
		return nil // No object can have left it.
	}
	err := m.kinds.Sweep(ctx, where.APIVersion, where.Kind, where.Namespaces, func(obj *metav1.PartialObjectMetadata) bool {
		kept := slices.ContainsFunc(keep, func(t v1alpha1.Target) bool { return t.Matches(where.GroupKind(), obj) })
		return !kept && controllerutil.RemoveFinalizer(obj, sourceFinalizer(mirror.Name))
	})
	switch {
	case kinds.Refused(err) && unchanged:
		return nil // The source reports its own missing permission, and the next start sweeps again.
	case kinds.Refused(err):
		return requeue.Waiting("FinalizersLeft", fmt.Sprintf(
			"Finalizer %s cannot be taken off objects of kind %s; let holdfast list and patch them: %v", sourceFinalizer(mirror.Name), where.Kind, err))
	}
	return err
}
