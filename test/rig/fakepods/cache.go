package fakepods

import (
	"context"
	"reflect"
	"slices"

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
	indexes     map[string]client.IndexerFunc
}

func (*staticCache) GetInformer(context.Context, client.Object, ...cache.InformerGetOption) (cache.Informer, error) {
	return nil, nil
}

func (c *staticCache) IndexField(_ context.Context, _ client.Object, field string, index client.IndexerFunc) error {
	c.indexes[field] = index
	return nil
}

func (c *staticCache) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	for _, obj := range c.objects {
		kind := obj.GetObjectKind().GroupVersionKind().Kind
		if wanted := into.GetObjectKind().GroupVersionKind().Kind; kind != "" && wanted != "" && kind != wanted {
			continue
		}
		if reflect.TypeOf(obj) == reflect.TypeOf(into) && client.ObjectKeyFromObject(obj) == key {
			reflect.ValueOf(into).Elem().Set(reflect.ValueOf(obj.DeepCopyObject()).Elem())
			return nil
		}
	}
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

// List ignores the namespace, since a Cluster has only one.
func (c *staticCache) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	item := reflect.ValueOf(into).Elem().FieldByName("Items").Type().Elem()
	selector := new(client.ListOptions).ApplyOptions(options).FieldSelector
	var items []runtime.Object
	for _, obj := range c.objects {
		matches := reflect.TypeOf(obj).Elem() == item
		if matches && selector != nil {
			want := selector.Requirements()[0]
			matches = slices.Contains(c.indexes[want.Field](obj), want.Value)
		}
		if matches {
			items = append(items, obj.DeepCopyObject())
		}
	}
	return meta.SetList(into, items)
}
