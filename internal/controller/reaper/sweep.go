package reaper

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	clientretry "k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	ours := func(obj *metav1.PartialObjectMetadata) bool {
		mark, _ := heartbeat.ReadMark(obj)
		return mark.Policy == policy.Name && obj.DeletionTimestamp == nil && (keep == nil || !heartbeat.Matches(*keep, heartbeat.GroupKind(*where), obj))
	}
	for _, namespace := range kinds.OrAll(where.Namespaces) {
		err := sweep(ctx, r.Kinds.Metadata.Resource(kind.Resource), namespace, ours)
		if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			r.board.Post(ctx, policy, notice.Notice{Warning: true, Reason: "MarksLeft", Message: fmt.Sprintf(
				"The annotation %s may be left on objects of kind %s: %v", heartbeat.AnnotationMark, kind.Name, err)})
		} else if err != nil {
			return fmt.Errorf("clear the marks on %s: %w", kind.Resource.GroupResource(), err)
		}
	}
	return nil
}

// sweep goes on past an object that it cannot patch, and returns the first such error.
func sweep(ctx context.Context, objects metadata.Getter, namespace string, ours func(*metav1.PartialObjectMetadata) bool) error {
	var patching errgroup.Group
	patching.SetLimit(8)
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := objects.Namespace(namespace).List(ctx, options)
		if err != nil {
			_ = patching.Wait()
			return err
		}
		for i := range page.Items {
			if obj := &page.Items[i]; ours(obj) {
				patching.Go(func() error { return clearMark(ctx, objects.Namespace(obj.Namespace), obj, ours) })
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return patching.Wait()
		}
	}
}

func clearMark(ctx context.Context, objects metadata.ResourceInterface, obj *metav1.PartialObjectMetadata, ours func(*metav1.PartialObjectMetadata) bool) error {
	return client.IgnoreNotFound(clientretry.RetryOnConflict(clientretry.DefaultRetry, func() error {
		patch, err := heartbeat.MarkPatch(obj, nil)
		if err != nil {
			return err
		}
		if _, err = objects.Patch(ctx, obj.Name, types.MergePatchType, patch, metav1.PatchOptions{}); !apierrors.IsConflict(err) {
			return err
		}
		fresh, getErr := objects.Get(ctx, obj.Name, metav1.GetOptions{})
		if getErr != nil || !ours(fresh) {
			return getErr
		}
		obj = fresh
		return err
	}))
}
