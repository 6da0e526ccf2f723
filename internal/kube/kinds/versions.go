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

type versions struct{ objects metadata.ResourceInterface }

func (v versions) list(ctx context.Context, options metav1.ListOptions, each func(*unstructured.Unstructured)) (metav1.ListMeta, error) {
	page, err := v.objects.List(ctx, options)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	for i := range page.Items {
		each(versionOf(&page.Items[i]))
	}
	return page.ListMeta, nil
}

func (v versions) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return v.objects.Watch(ctx, options)
}

func versionOf(meta *metav1.PartialObjectMetadata) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetNamespace(meta.Namespace)
	obj.SetName(meta.Name)
	obj.SetResourceVersion(meta.ResourceVersion)
	return obj
}
