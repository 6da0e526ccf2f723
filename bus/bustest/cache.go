package bustest

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

// clientCache uses informers only for watches. It reads from the client itself, so that a reconcile sees what
// the test wrote just before it injected an event.
type clientCache struct {
	client.Reader
	cache.Informers
	client client.WithWatch
}

func newClientCache(c client.WithWatch, config *rest.Config, options cache.Options) (cache.Cache, error) {
	options.NewInformer = func(_ toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		return newInformer(&clientListWatch{client: c, example: example}, example, resync, indexers)
	}
	informers, err := cache.New(config, options)
	if err != nil {
		return nil, err
	}
	return &clientCache{Reader: c, Informers: informers, client: c}, nil
}

// IndexField adds the index to the client, which serves the reads.
func (c *clientCache) IndexField(_ context.Context, object client.Object, field string, extract client.IndexerFunc) (err error) {
	if _, err := c.client.GroupVersionKindFor(object); err != nil {
		return fmt.Errorf("bustest: indexing %s: %w", field, err)
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("bustest: indexing %s: %v: give a wrapper the method Unwrap() client.WithWatch", field, cause)
		}
	}()
	// The only error left is that the index exists, from the client's builder or from an earlier manager.
	_ = fake.AddIndex(c.client, object, field, extract)
	return nil
}
