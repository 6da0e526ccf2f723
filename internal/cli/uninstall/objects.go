package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/kube/identity"
)

const pageSize = 500

// each visits the objects of a list's kind a page at a time, and goes on past a failure. A kind that
// is not installed has none.
func each[T client.Object](ctx context.Context, r *run, empty client.ObjectList, visit func(T) error, options ...client.ListOption) error {
	var failures []error
	for next := ""; ; {
		page := empty.DeepCopyObject().(client.ObjectList)
		err := r.Client.List(ctx, page, append(options, client.Limit(pageSize), client.Continue(next))...)
		if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
			return errors.Join(failures...)
		}
		if err == nil {
			err = meta.EachListItem(page, func(obj runtime.Object) error {
				failures = append(failures, visit(obj.(T)))
				return ctx.Err()
			})
		}
		if next = page.GetContinue(); err != nil || next == "" {
			return errors.Join(append(failures, err)...)
		}
	}
}

// remove deletes obj, but not a later object of the same name.
func (r *run) remove(ctx context.Context, kind string, obj client.Object) error {
	if obj.GetDeletionTimestamp() != nil {
		return nil // It waits on someone else's finalizer.
	}
	return r.change("delete "+kind+" "+nameOf(obj), func() error {
		return r.Client.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())})
	})
}

// removeManaged deletes the named object if its label says that the operator made it.
func (r *run) removeManaged(ctx context.Context, kind string, key client.ObjectKey, obj client.Object) error {
	if err := r.Client.Get(ctx, key, obj); err != nil || obj.GetLabels()[identity.LabelManagedBy] != identity.Manager {
		return client.IgnoreNotFound(err)
	}
	return r.remove(ctx, kind, obj)
}

// edit patches what strip changes, reading obj again if it loses a race.
func edit[T client.Object](ctx context.Context, r *run, what string, obj T, strip func(T) bool) error {
	if !strip(obj.DeepCopyObject().(T)) {
		return nil
	}
	return r.change(fmt.Sprintf("%s %s", what, nameOf(obj)), func() error {
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			if err := r.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
				return err
			}
			after := obj.DeepCopyObject().(T)
			if !strip(after) {
				return nil
			}
			return r.Client.Patch(ctx, after, client.MergeFromWithOptions(obj, client.MergeFromWithOptimisticLock{}))
		})
	})
}

// dropFinalizers removes those with a prefix, and reports whether there were any.
func dropFinalizers(obj metav1.Object, prefix string) bool {
	before := len(obj.GetFinalizers())
	obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), func(f string) bool { return strings.HasPrefix(f, prefix) }))
	return len(obj.GetFinalizers()) < before
}

func nameOf(obj metav1.Object) string {
	return strings.TrimPrefix(obj.GetNamespace()+"/"+obj.GetName(), "/")
}
