package watchers

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ListObjects returns a [Config.List] of the Kubernetes objects that reader has of one kind. Give it a manager's
// client, which reads a cache, and an empty list of that kind:
//
//	List: watchers.ListObjects[*corev1.Service](mgr.GetClient(), &corev1.ServiceList{}),
func ListObjects[T client.Object](reader client.Reader, empty client.ObjectList, options ...client.ListOption) func(context.Context) ([]T, error) {
	return func(ctx context.Context) ([]T, error) {
		// A new list each time, since probes may still be reading the items of the last.
		list := empty.DeepCopyObject().(client.ObjectList)
		if err := reader.List(ctx, list, options...); err != nil {
			return nil, err
		}
		objects := make([]T, 0, meta.LenList(list))
		// Each item is copied out, or one target that outlives this listing would keep all of it in memory.
		err := meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
			object, ok := item.(T)
			if !ok {
				return fmt.Errorf("the items of a %T are of type %T, not %T", list, item, object)
			}
			objects = append(objects, object)
			return nil
		})
		return objects, err
	}
}
