package watchers

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
)

// Instance is something that a provider runs for an object in the cluster, its owner.
type Instance struct {
	// Provider is the name of the provider that runs it.
	Provider string
	Owner    types.NamespacedName
	OwnerUID types.UID
	// ID and State are as the provider reports them. ID is empty for an owner that expects no instance yet.
	ID, State string
	// Orphan is set by the watcher on a listed instance that has no owner.
	Orphan bool
}

// InstanceConfig configures an InstanceWatcher. All but Tuning are required.
type InstanceConfig struct {
	// Providers gets a provider's name when its listing changes, fails or works again.
	Providers *bus.Topic[string, string]
	// Owners gets an owner at each poll that finds its instance missing or other than recorded.
	Owners *bus.Topic[reconcile.Request, types.NamespacedName]
	// ListProviders returns the names of the providers to poll.
	ListProviders func(context.Context) ([]string, error)
	// ListInstances returns all of a provider's instances, or an error. It must never return only some.
	ListInstances func(ctx context.Context, provider string) ([]Instance, error)
	// Recorded returns an entry for every owner, whatever its provider, as the cluster records it.
	// It is called twice for each poll, so it should read a cache.
	Recorded func(context.Context) ([]Instance, error)
	Tuning   Tuning
}

// InstanceWatcher compares what providers run with what the cluster records. A provider is Present
// while it runs anything, and its value is its listing. Its metrics carry the name "instance".
//
// A listing is only a hint, since providers are often eventually consistent. Ask the provider about
// the one instance before you act.
type InstanceWatcher struct {
	*Poller[string, string, []Instance]
	config InstanceConfig

	mu sync.Mutex
	// drifted has, for each provider, the records that its last listing contradicted.
	drifted map[string]map[Instance]bool
}

// NewInstanceWatcher returns a watcher to add to a manager.
func NewInstanceWatcher(config InstanceConfig) (*InstanceWatcher, error) {
	if config.Owners == nil || config.ListProviders == nil || config.ListInstances == nil || config.Recorded == nil {
		return nil, errors.New("watchers: InstanceConfig needs Owners, ListProviders, ListInstances and Recorded")
	}
	w := &InstanceWatcher{config: config, drifted: map[string]map[Instance]bool{}}
	var err error
	w.Poller, err = NewPoller(Config[string, string, []Instance]{
		Name: "instance", Topic: config.Providers, List: w.list, Probe: w.compare, Equal: slices.Equal[[]Instance], Tuning: config.Tuning,
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Drifted reports whether the latest listing contradicted this very record. It turns false as soon as
// the caller has corrected the record.
func (w *InstanceWatcher) Drifted(recorded Instance) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.drifted[recorded.Provider][recorded]
}

// list returns the providers, and forgets the drift of those that have gone.
func (w *InstanceWatcher) list(ctx context.Context) ([]string, error) {
	providers, err := w.config.ListProviders(ctx)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.drifted, func(provider string, _ map[Instance]bool) bool { return !slices.Contains(providers, provider) })
	return providers, nil
}

// compare reads the records both before and after the listing. Otherwise an owner that is created or deleted
// meanwhile would seem to have lost its instance, or to have left an orphan.
func (w *InstanceWatcher) compare(ctx context.Context, provider string) (State, []Instance, error) {
	before, err := w.config.Recorded(ctx)
	if err != nil {
		return Unknown, nil, err
	}
	listed, err := w.config.ListInstances(ctx, provider)
	if err != nil {
		return Unknown, nil, err
	}
	after, err := w.config.Recorded(ctx)
	if err != nil {
		return Unknown, nil, err
	}

	owned := make(map[types.UID]bool, len(after))
	for _, record := range slices.Concat(before, after) {
		owned[record.OwnerUID] = true
	}
	running := make(map[types.UID]Instance, len(listed))
	for i := range listed {
		listed[i].Provider, listed[i].Orphan = provider, !owned[listed[i].OwnerUID]
		running[listed[i].OwnerUID] = listed[i]
	}
	drifted := map[Instance]bool{}
	for _, record := range before {
		if actual := running[record.OwnerUID]; record.Provider == provider && record.ID != "" && (actual.ID != record.ID || actual.State != record.State) {
			drifted[record] = true
		}
	}

	w.mu.Lock()
	if w.drifted[provider] = drifted; len(drifted) == 0 {
		delete(w.drifted, provider)
	}
	w.mu.Unlock()
	for record := range drifted {
		w.config.Owners.Publish(record.Owner)
	}

	if len(listed) == 0 {
		return Absent, nil, nil
	}
	slices.SortFunc(listed, func(a, b Instance) int { return cmp.Or(cmp.Compare(a.OwnerUID, b.OwnerUID), cmp.Compare(a.ID, b.ID)) })
	return Present, listed, nil
}
