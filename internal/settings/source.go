package settings

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// Source enqueues everything that list returns whenever the settings change.
func Source[T any, P interface {
	*T
	client.Object
}](store *Store, list func(context.Context) ([]T, error)) source.Source {
	return source.Func(func(ctx context.Context, queue requeue.Queue) error {
		store.OnChange(func(_, _ Settings) {
			items, err := list(ctx)
			if err != nil {
				log.FromContext(ctx).Error(err, "Could not apply new settings to existing objects")
			}
			for _, request := range requeue.Requests[T, P](items) {
				queue.Add(request)
			}
		})
		return nil
	})
}
