package apiclient

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
)

// KindFor finds a kind by its singular, plural or short name, which may be followed by its group.
func (c *Client) KindFor(word string) (schema.GroupVersionKind, error) {
	server, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	groups, err := restmapper.GetAPIGroupResources(server)
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	mapper := restmapper.NewShortcutExpander(restmapper.NewDiscoveryRESTMapper(groups), server, func(warning string) { c.Notef("%s", warning) })
	gvk, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(word)).WithVersion(""))
	if meta.IsNoMatchError(err) {
		err = fmt.Errorf("the cluster has no kind %q", word)
	}
	return gvk, err
}

// AnyKind returns a client for kinds that are chosen at run time.
func (c *Client) AnyKind() (*kinds.Client, error) {
	httpClient, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return nil, err
	}
	return kinds.NewClient(c.Config, httpClient)
}
