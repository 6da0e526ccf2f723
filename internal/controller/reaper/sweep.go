package reaper

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kinds"
	"github.com/holdfast-operator/holdfast/internal/notice"
)

// clearMarks removes the policy's marks from wherever its status says that they may be, except from
// objects that keep, if set, selects. It gives up with an Event if we may no longer touch them: a
// leftover mark deletes nothing, and must not make the policy undeletable.
func (r *policyReconciler) clearMarks(ctx context.Context, policy *v1alpha1.HeartbeatPolicy, keep *v1alpha1.Target) error {
	where := policy.Status.MarksIn
	if where == nil {
		return nil
	}
	kind, err := r.Kinds.Find(ctx, where.APIVersion, where.Kind)
	if kinds.AsProblem(err) != nil {
		return nil //nolint:nilerr // The kind is gone, and its objects with it.
	}
	if err != nil {
		return err
	}
	unmark := func(obj *metav1.PartialObjectMetadata) bool {
		mark, _ := heartbeat.ReadMark(obj)
		if mark.Policy != policy.Name || obj.DeletionTimestamp != nil || (keep != nil && keep.Matches(where.GroupKind(), obj)) {
			return false
		}
		delete(obj.Annotations, heartbeat.AnnotationMark)
		return true
	}
	for _, namespace := range kinds.OrAll(where.Namespaces) {
		err := r.Kinds.Sweep(ctx, kind, namespace, unmark)
		if kinds.Refused(err) {
			r.board.Post(ctx, policy, notice.Notice{Warning: true, Reason: "MarksLeft", Message: fmt.Sprintf(
				"The annotation %s may be left on objects of kind %s: %v", heartbeat.AnnotationMark, kind.Name, err)})
		} else if err != nil {
			return fmt.Errorf("clear the marks on %s: %w", kind.Resource.GroupResource(), err)
		}
	}
	return nil
}
