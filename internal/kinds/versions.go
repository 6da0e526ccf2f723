package kinds

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
)

// FollowVersions is Follow for a sink that needs only each object's name and resourceVersion. The
// objects' content, a Secret's data for one, is never sent to us.
func (c *Client) FollowVersions(ctx context.Context, kind Kind, namespaces []string, sink Sink) *Feed {
	return follow(ctx, kind, namespaces, "", sink, func(namespace string) listWatcher {
		return versions{c.Metadata.Resource(kind.Resource).Namespace(namespace)}
	})
}

// largePage keeps a page within tens of megabytes if every object is as large as etcd allows.
const largePage = 16

// FollowLarge is Follow for a kind whose objects may all be large.
func (c *Client) FollowLarge(ctx context.Context, kind Kind, namespaces []string, selector string, sink Sink) *Feed {
	return follow(ctx, kind, namespaces, selector, sink, func(namespace string) listWatcher {
		return smallPages{c.Objects.Resource(kind.Resource).Namespace(namespace)}
	})
}

type smallPages struct{ listWatcher }

func (s smallPages) List(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	options.Limit = min(options.Limit, largePage)
	return s.listWatcher.List(ctx, options)
}

type versions struct{ objects metadata.ResourceInterface }

func (v versions) List(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	page, err := v.objects.List(ctx, options)
	if err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetResourceVersion(page.ResourceVersion)
	list.SetContinue(page.Continue)
	for i := range page.Items {
		list.Items = append(list.Items, *versionOf(&page.Items[i]))
	}
	return list, nil
}

func (v versions) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return v.objects.Watch(ctx, options)
}

func versionOf(meta *metav1.PartialObjectMetadata) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetNamespace(meta.Namespace)
	obj.SetName(meta.Name)
	obj.SetResourceVersion(meta.ResourceVersion)
	return obj
}
