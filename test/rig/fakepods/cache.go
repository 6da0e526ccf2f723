package fakepods

import (
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// staticCache answers reads from a list of objects that only Cluster.Sync changes.
type staticCache struct {
	cache.Cache // nil, so that any other method panics
	objects     []client.Object
}

func (c *staticCache) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	for _, obj := range c.objects {
		if reflect.TypeOf(obj) == reflect.TypeOf(into) && client.ObjectKeyFromObject(obj) == key {
			reflect.ValueOf(into).Elem().Set(reflect.ValueOf(obj.DeepCopyObject()).Elem())
			return nil
		}
	}
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

// List ignores the namespace, since a Cluster has only one.
func (c *staticCache) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	item := reflect.ValueOf(into).Elem().FieldByName("Items").Type().Elem()
	var items []runtime.Object
	for _, obj := range c.objects {
		if reflect.TypeOf(obj).Elem() == item {
			items = append(items, obj.DeepCopyObject())
		}
	}
	return meta.SetList(into, items)
}
