package reaper

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
)

// clearMarks removes the policy's marks from wherever its status says that they may be, except from
// objects that keep, if set, selects. It gives up with an Event if we may no longer touch them: a
// leftover mark deletes nothing, and must not make the policy undeletable.
func (r *policyReconciler) clearMarks(ctx context.Context, policy *v1alpha1.HeartbeatPolicy, keep *v1alpha1.Target) error {
	where := policy.Status.MarksIn
	if where == nil {
		return nil
	}
	unmark := func(obj *metav1.PartialObjectMetadata) bool {
		mark, _ := heartbeat.ReadMark(obj)
		if mark.Policy != policy.Name || obj.DeletionTimestamp != nil || (keep != nil && keep.Matches(where.GroupKind(), obj)) {
			return false
		}
		delete(obj.Annotations, heartbeat.AnnotationMark)
		return true
	}
	err := r.Kinds.Sweep(ctx, where.APIVersion, where.Kind, where.Namespaces, unmark)
	if kinds.Refused(err) {
		r.board.Post(ctx, policy, events.Notice{Warning: true, Reason: "MarksLeft", Message: fmt.Sprintf(
			"The annotation %s may be left on objects of kind %s: %v", heartbeat.AnnotationMark, where.Kind, err)})
	} else if err != nil {
		return fmt.Errorf("clear the marks on objects of kind %s: %w", where.Kind, err)
	}
	return nil
}
