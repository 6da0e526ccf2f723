package apiclient

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Metadata is Read for the metadata of a kind's objects, or of the one with that name if it is not empty.
// It gets that one if it may not list it, since a tenant's role lets them get their own Namespace but list none.
func (c *Client) Metadata(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) ([]metav1.PartialObjectMetadata, error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := c.Read(ctx, &list, Query{Namespace: namespace}.Named(name))
	if name == "" || !apierrors.IsForbidden(err) {
		return list.Items, err
	}
	key := kind.Kind + " " + namespace + "/" + name
	if err := c.forbidden[key]; err != nil {
		return nil, err
	}
	var one metav1.PartialObjectMetadata
	one.SetGroupVersionKind(kind)
	if err = c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &one); err == nil {
		return []metav1.PartialObjectMetadata{one}, nil
	}
	if apierrors.IsForbidden(err) {
		c.forbidden[key] = err
	}
	return nil, client.IgnoreNotFound(err)
}
