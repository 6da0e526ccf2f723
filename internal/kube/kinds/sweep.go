package kinds

import (
	"cmp"
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Edit changes an object's metadata in place, and reports whether it did.
type Edit func(*metav1.PartialObjectMetadata) bool

// Sweep applies edit to every object of a kind in namespaces, or in all, and does nothing if the kind is
// gone. It goes on past what it cannot list or patch. Its error is Refused only if every failure was.
func (c *Client) Sweep(ctx context.Context, apiVersion, name string, namespaces []string, edit Edit) error {
	kind, found, err := c.FindAnyVersion(ctx, apiVersion, name)
	if !found {
		return err
	}
	var (
		patching errgroup.Group
		mu       sync.Mutex
		refusal  error
	)
	// The refusal ends up in a condition, which must not change from one call to the next. Patches finish in
	// any order, so keep the refusal that sorts first.
	unlessRefused := func(err error) error {
		if !Refused(err) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if refusal == nil || err.Error() < refusal.Error() {
			refusal = err
		}
		return nil
	}
	patching.SetLimit(8)
	for _, namespace := range OrAll(namespaces) {
		err = cmp.Or(err, unlessRefused(c.each(ctx, kind, namespace, func(obj *metav1.PartialObjectMetadata) {
			if edit(obj) {
				patching.Go(func() error { return unlessRefused(c.Edit(ctx, kind, KeyOf(obj), edit)) })
			}
		})))
	}
	err = cmp.Or(err, patching.Wait())
	return cmp.Or(err, refusal)
}

func (c *Client) each(ctx context.Context, kind Kind, namespace string, do func(*metav1.PartialObjectMetadata)) error {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := c.Metadata.Resource(kind.Resource).Namespace(namespace).List(ctx, options)
		if err != nil {
			return err
		}
		for i := range page.Items {
			do(&page.Items[i])
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return nil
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
