package providerpool

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Lister gives the InstanceWatcher what it compares.
type Lister struct {
	Pool  *Pool
	Cache client.Reader
}

// Providers names the providers to poll.
func (l Lister) Providers(ctx context.Context) (names []string, err error) {
	if !l.Pool.settings.Get().Features.Machines {
		return nil, nil
	}
	var list v1alpha1.ProviderList
	err = l.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	if _, notStarted := errors.AsType[*cache.ErrResourceNotCached](err); notStarted {
		return nil, nil // The feature is not installed yet.
	}
	for _, provider := range list.Items {
		names = append(names, provider.Name)
	}
	return names, err
}

// Instances lists what a provider runs for this cluster.
func (l Lister) Instances(ctx context.Context, name string) ([]watchers.Instance, error) {
	provider, err := Find(ctx, l.Cache, name)
	if err != nil || provider == nil {
		return nil, cmp.Or(err, errors.New("the Provider is gone"))
	}
	conn, err := l.Pool.Open(ctx, provider)
	if err != nil {
		return nil, err
	}
	listed, err := conn.List(ctx)
	instances := make([]watchers.Instance, len(listed))
	for i, instance := range listed {
		instances[i] = watchers.Instance{
			Owner:    types.NamespacedName{Namespace: instance.Machine.Namespace, Name: instance.Machine.Name},
			OwnerUID: types.UID(instance.Machine.UID), ID: instance.ID, State: string(instance.State),
		}
	}
	return instances, err
}

// Recorded returns what every Machine's status says of its instance.
func (l Lister) Recorded(ctx context.Context) ([]watchers.Instance, error) {
	all, err := machine.List(ctx, l.Cache)
	records := make([]watchers.Instance, len(all))
	for i := range all {
		records[i] = machine.Record(&all[i])
	}
	return records, err
}
