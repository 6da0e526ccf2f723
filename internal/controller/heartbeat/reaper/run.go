package reaper

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/watchers"
)

// errStopped is the error of a write through a run that has stopped.
var errStopped = errors.New("the policy has changed")

// run is the watches and the fleet of one generation of one policy.
type run struct {
	*plan
	client *kinds.Client
	fleet  *watchers.Fleet[Ref]
	index  *index
	// feeds is nil for a moment, since the scanner may check the fleet before its feeds have started.
	feeds atomic.Pointer[[]*kinds.Feed]
	// denied is set when a request was forbidden, until the policy's access has been checked again.
	denied atomic.Bool

	// mu keeps a write from beginning once Stop has begun to wait for the writes in progress.
	mu      sync.Mutex
	stopped bool
	writes  sync.WaitGroup
}

// registry has the run of each policy that is being observed.
type registry = status.Runs[*run]

func startRun(ctx context.Context, o Options, p *plan) *run {
	r := &run{plan: p, client: o.Kinds}
	r.fleet = o.Scanner.Watch(p.policy.Name, watchers.FleetConfig{MaxStale: p.maxStale, Check: r.check, RequireSignals: true, RequirePace: true})
	r.index = newIndex(p, r.fleet, o.Clock, func() { o.Policies.Publish(p.policy.Name) }, func() { o.Scanner.PollNow(r.fleet) })
	feeds := []*kinds.Feed{o.Kinds.Follow(ctx, p.kind, p.policy.Spec.Target.Namespaces, p.selector, r.index)}
	if r.index.byLease() {
		feeds = append(feeds, o.Kinds.Follow(ctx, heartbeat.LeaseKind, p.leaseNamespaces, "", leaseSink{r.index}))
	}
	r.feeds.Store(&feeds)
	return r
}

func (r *run) check(ctx context.Context) error {
	feeds := r.feeds.Load()
	if feeds == nil {
		return kinds.ErrNotSynced
	}
	for _, feed := range *feeds {
		if err := feed.Check(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Stop returns once the run will write nothing more, so that the caller can clear its marks without a race.
func (r *run) Stop() {
	r.mu.Lock()
	r.stopped = true
	r.mu.Unlock()
	r.writes.Wait()
	for _, feed := range *r.feeds.Load() {
		feed.Stop()
	}
	r.fleet.Close()
}

// write calls do with the client for a namespace, unless the run has stopped.
func (r *run) write(namespace string, do func(dynamic.ResourceInterface) error) error {
	r.mu.Lock()
	if r.stopped {
		r.mu.Unlock()
		return errStopped
	}
	r.writes.Add(1)
	r.mu.Unlock()
	defer r.writes.Done()
	err := do(r.client.Objects.Resource(r.kind.Resource).Namespace(namespace))
	r.noteDenial(err)
	return err
}

func (r *run) noteDenial(err error) {
	if apierrors.IsForbidden(err) && !r.denied.Swap(true) {
		r.index.changed()
	}
}

// broken reports whether a fleet's observation has failed, as opposed to working or still starting.
func broken(census watchers.Census) bool {
	return census.Err != nil && !errors.Is(census.Err, kinds.ErrNotSynced)
}

// get reads an object live. It returns nil if there is none.
func (r *run) get(ctx context.Context, kind kinds.Kind, key types.NamespacedName) (*unstructured.Unstructured, error) {
	obj, err := r.client.Objects.Resource(kind.Resource).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		r.noteDenial(err)
		return nil, fmt.Errorf("get %s %s: %w", kind.Name, key, err)
	}
	return obj, nil
}

// stillDue reads the object, and its Lease, from the API server. Any change that the watch has not
// delivered may be a heartbeat, so the object is due only if there is none.
func (r *run) stillDue(ctx context.Context, ref Ref, version string) (bool, error) {
	obj, err := r.get(ctx, r.kind, ref.NamespacedName)
	if err != nil || obj == nil || obj.GetResourceVersion() != version {
		return false, err
	}
	var lease *unstructured.Unstructured
	if r.index.byLease() {
		// The Lease is read last, because the deletion's preconditions cannot cover a second object.
		key, err := r.index.leaseOf(ref.NamespacedName)
		if err != nil {
			return false, err
		}
		if lease, err = r.get(ctx, heartbeat.LeaseKind, key); err != nil {
			return false, err
		}
	}
	if !r.index.upToDate(obj, lease) {
		return false, nil
	}
	v := r.fleet.Verdict(ref)
	return v.Due && v.UID == obj.GetUID(), nil
}
