package kinds

import (
	"context"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Edit changes an object's metadata in place, and reports whether it did.
type Edit func(*metav1.PartialObjectMetadata) bool

// Sweep applies edit to every object of a kind in a namespace, or in all. It goes on past an object
// that it cannot patch, and returns the first such error.
func (c *Client) Sweep(ctx context.Context, kind Kind, namespace string, edit Edit) error {
	var patching errgroup.Group
	patching.SetLimit(8)
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := c.Metadata.Resource(kind.Resource).Namespace(namespace).List(ctx, options)
		if err != nil {
			_ = patching.Wait()
			return err
		}
		for i := range page.Items {
			if obj := &page.Items[i]; edit(obj.DeepCopy()) {
				patching.Go(func() error { return c.Edit(ctx, kind, KeyOf(obj), edit) })
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return patching.Wait()
		}
	}
}

// Edit reads one object live and patches what edit changes, starting again if it loses a race. It
// does nothing if the object is gone.
func (c *Client) Edit(ctx context.Context, kind Kind, key types.NamespacedName, edit Edit) error {
	objects := c.Metadata.Resource(kind.Resource).Namespace(key.Namespace)
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before, err := objects.Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		after := before.DeepCopy()
		if !edit(after) {
			return nil
		}
		patch, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(after)
		if err != nil {
			return err
		}
		_, err = objects.Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "holdfast"})
		return err
	}))
}

// Refused reports whether err is one that trying again will not mend.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
