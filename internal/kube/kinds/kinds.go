// Package kinds works with kinds that are chosen at run time: it finds them, checks our access to
// them, and follows their objects without keeping any.
package kinds

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// Reasons of the requeue.Problem that is returned for a kind that cannot be used.
const (
	ReasonUnknownKind = "UnknownKind"
	ReasonForbidden   = "Forbidden"
)

// Kind is a kind that the API server serves.
type Kind struct {
	Name       string
	Resource   schema.GroupVersionResource
	Namespaced bool
	// HasStatus is set if the status is written through a subresource.
	HasStatus bool
}

// Client reaches any kind in one cluster. Nothing is cached, so a new CRD is found at once.
type Client struct {
	Objects  dynamic.Interface
	Metadata metadata.Interface
	access   *authorizationclient.AuthorizationV1Client
	// decoding is held while a large object is decoded and used, so that only one is in memory at a time.
	decoding sync.Mutex
}

// NewClient makes no request.
func NewClient(config *rest.Config, httpClient *http.Client) (*Client, error) {
	objects, objectsErr := dynamic.NewForConfigAndClient(config, httpClient)
	meta, metaErr := metadata.NewForConfigAndClient(config, httpClient)
	access, accessErr := authorizationclient.NewForConfigAndClient(config, httpClient)
	return &Client{Objects: objects, Metadata: meta, access: access}, errors.Join(objectsErr, metaErr, accessErr)
}

// Find looks a kind up. One that is not served, or cannot be watched, is a Problem.
func (c *Client) Find(ctx context.Context, apiVersion, name string) (Kind, error) {
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || version.Version == "" || len(rest.IsValidPathSegmentName(version.Group))+len(rest.IsValidPathSegmentName(version.Version)) > 0 {
		return Kind{}, requeue.Invalid("apiVersion %q is not of the form example.com/v1 or v1", apiVersion)
	}
	var served metav1.APIResourceList
	err = c.get(version).Do(ctx).Into(&served)
	if err != nil && !apierrors.IsNotFound(err) {
		return Kind{}, fmt.Errorf("discover %s: %w", apiVersion, err)
	}
	advice := "check the spelling, or install its CRD"
	for _, resource := range served.APIResources {
		switch {
		case strings.Contains(resource.Name, "/"):
		case resource.Kind == name && !slices.Contains(resource.Verbs, "watch"):
			advice = "it exists, but cannot be watched"
		case resource.Kind == name:
			hasStatus := slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/status" })
			return Kind{Name: name, Resource: version.WithResource(resource.Name), Namespaced: resource.Namespaced, HasStatus: hasStatus}, nil
		case strings.EqualFold(resource.Kind, name) || strings.EqualFold(resource.Name, name):
			advice = "did you mean " + resource.Kind + "?"
		}
	}
	return Kind{}, requeue.Waiting(ReasonUnknownKind, fmt.Sprintf("the cluster does not serve kind %s in %s: %s", name, apiVersion, advice))
}

// FindAnyVersion is for cleaning up after a version that may have been retired since. The kind is not
// found only if no version serves it, and so its objects are gone.
func (c *Client) FindAnyVersion(ctx context.Context, apiVersion, name string) (kind Kind, found bool, err error) {
	kind, err = c.Find(ctx, apiVersion, name)
	if requeue.AsProblem(err) == nil {
		return kind, err == nil, err
	}
	group := schema.FromAPIVersionAndKind(apiVersion, name).Group
	if group == "" || requeue.AsProblem(err).Reason != ReasonUnknownKind {
		return Kind{}, false, nil
	}
	var served metav1.APIGroup
	if err := c.get(schema.GroupVersion{Group: group}).Do(ctx).Into(&served); err != nil && !apierrors.IsNotFound(err) {
		return Kind{}, false, fmt.Errorf("discover %s: %w", group, err)
	}
	for _, version := range served.Versions {
		if kind, err := c.Find(ctx, version.GroupVersion, name); requeue.AsProblem(err) == nil {
			return kind, err == nil, err
		}
	}
	return Kind{}, false, nil
}

// get starts a request below a group and version. Any typed client's REST client can make it.
func (c *Client) get(version schema.GroupVersion) *rest.Request {
	root := "/apis"
	if version.Group == "" {
		root = "/api"
	}
	return c.access.RESTClient().Get().AbsPath(root, version.Group, version.Version).SetHeader("Accept", runtime.ContentTypeJSON)
}

// OrAll returns namespaces, or the one that stands for all of them if there are none.
func OrAll(namespaces []string) []string {
	if len(namespaces) == 0 {
		return []string{metav1.NamespaceAll}
	}
	return namespaces
}
