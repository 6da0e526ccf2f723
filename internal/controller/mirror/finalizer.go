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
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/mirror"
)

// mirrorFinalizer keeps a mirror until its finalizers are off its source objects.
const mirrorFinalizer = "holdfast.dev/source-finalizers"

// finalize puts our finalizer on a source object, or removes it from a deleted one once that is copied
// or finalCopyTimeout has passed. While it still holds a deletion, it returns the time that is left.
func (s *syncReconciler) finalize(ctx context.Context, c *capture, kind kinds.Kind, copied bool) (time.Duration, error) {
	plan, deleted := c.run.plan, c.meta.GetDeletionTimestamp()
	if deleted == nil {
		return 0, c.setFinalizer(ctx, kind, plan.FinalCopyTimeout > 0)
	}
	uncopied := !copied && c.hasFinalizer()
	if left := requeue.Until(c.clock.Now(), apitime.Deadline(deleted.Time, plan.FinalCopyTimeout)); uncopied && left > 0 {
		return left, nil
	}
	err := c.setFinalizer(ctx, kind, false)
	if err == nil && uncopied {
		s.events.Record(ctx, plan.Mirror, finalCopyTimedOut(c.meta))
	}
	return 0, err
}

func (c *capture) hasFinalizer() bool {
	return controllerutil.ContainsFinalizer(c.meta, mirror.Finalizer(c.run.plan.Mirror.Name))
}

// setFinalizer adds or removes our finalizer. It removes it only from the version that was read, so that a
// change made since then is copied first.
func (c *capture) setFinalizer(ctx context.Context, kind kinds.Kind, on bool) error {
	if c.hasFinalizer() == on {
		return nil
	}
	finalizer, changed := mirror.Finalizer(c.run.plan.Mirror.Name), false
	err := c.kinds.Edit(ctx, kind, c.object.NamespacedName, func(live *metav1.PartialObjectMetadata) bool {
		if on {
			return live.DeletionTimestamp == nil && controllerutil.AddFinalizer(live, finalizer)
		}
		changed = live.ResourceVersion != c.meta.GetResourceVersion()
		return !changed && controllerutil.RemoveFinalizer(live, finalizer)
	})
	if changed {
		return apierrors.NewConflict(kind.Resource.GroupResource(), c.object.Name, errors.New("it has changed since it was copied"))
	}
	return err
}

// prepareFinalizers comes before a run that puts finalizers on targets, which may be none. It takes the
// mirror's finalizer off every other object, and records where new ones may be before any is put there.
func (m *mirrorReconciler) prepareFinalizers(ctx context.Context, obj *v1alpha1.StateMirror, targets []v1alpha1.Target) error {
	for _, where := range obj.Status.FinalizersIn {
		if err := m.removeFinalizers(ctx, mirror.Finalizer(obj.Name), where, targets); err != nil {
			return err
		}
	}
	if len(targets) > 0 {
		if err := status.AddFinalizer(ctx, m.client, obj, mirrorFinalizer); err != nil {
			return err
		}
	}
	before := obj.DeepCopy()
	obj.Status.FinalizersIn = targets
	if err := status.Write(ctx, m.client, before, obj); err != nil || len(targets) > 0 {
		return err
	}
	return status.RemoveFinalizer(ctx, m.client, obj, mirrorFinalizer)
}

// removeFinalizers returns a waiting requeue.Problem if we may no longer touch the objects. A finalizer
// that is left behind blocks its object's deletion, so the mirror waits for the permission and says so.
func (m *mirrorReconciler) removeFinalizers(ctx context.Context, finalizer string, where v1alpha1.Target, keep []v1alpha1.Target) error {
	unchanged := slices.ContainsFunc(keep, func(t v1alpha1.Target) bool { return equality.Semantic.DeepEqual(t, where) })
	if selector, err := where.LabelSelector(); unchanged && err == nil && selector.Empty() {
		return nil // With no selector, no object can have left the target.
	}
	err := m.kinds.Sweep(ctx, where.APIVersion, where.Kind, where.Namespaces, func(obj *metav1.PartialObjectMetadata) bool {
		kept := slices.ContainsFunc(keep, func(t v1alpha1.Target) bool { return t.Matches(where.GroupKind(), obj) })
		return !kept && controllerutil.RemoveFinalizer(obj, finalizer)
	})
	switch {
	case kinds.Refused(err) && unchanged:
		return nil // The source reports its own missing permission, and the next run tries this again.
	case kinds.Refused(err):
		return requeue.Waiting(mirror.ReasonFinalizersLeft, fmt.Sprintf(
			"Finalizer %s cannot be taken off objects of kind %s; let holdfast list and patch them: %v", finalizer, where.Kind, err))
	}
	return err
}
