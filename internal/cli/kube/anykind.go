package kube

import (
	"k8s.io/client-go/rest"

	"github.com/holdfast-operator/holdfast/internal/kinds"
)

// AnyKind returns a client for kinds that are chosen at run time.
func (c *Client) AnyKind() (*kinds.Client, error) {
	httpClient, err := rest.HTTPClientFor(c.config)
	if err != nil {
		return nil, err
	}
	return kinds.NewClient(c.config, httpClient)
}
