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
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"

	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/watchers"
)

var (
	errStarting = errors.New("observation is starting")
	errStopped  = errors.New("the policy has changed")
)

// run is one version of one policy at work.
type run struct {
	*plan
	*roster
	client *kinds.Client
	fleet  *watchers.Fleet[Ref]
	feeds  atomic.Pointer[[]*kinds.Feed]
	// denied is set when a request was forbidden, until the policy's access has been checked again.
	denied atomic.Bool

	// writing is held for reading during each write, so that Stop can wait them out.
	writing sync.RWMutex
	stopped bool
}

func startRun(ctx context.Context, o Options, p *plan) *run {
	r := &run{plan: p, client: o.Kinds}
	r.fleet = o.Scanner.Watch(p.policy.Name, watchers.FleetConfig{
		MaxStale: ptr.Deref(p.policy.Spec.MaxStale, intstr.IntOrString{}), Check: r.check, RequireSignals: true,
	})
	r.roster = newRoster(p, r.fleet, func() { o.Policies.Publish(p.policy.Name) }, func() { o.Scanner.PollNow(r.fleet) })
	feeds := []*kinds.Feed{o.Kinds.Follow(ctx, p.kind, p.policy.Spec.Target.Namespaces, p.selector, objectSink{r.roster})}
	if p.policy.Spec.Heartbeat.Lease != nil {
		feeds = append(feeds, o.Kinds.Follow(ctx, leaseKind, p.leaseNamespaces, "", leaseSink{r.roster}))
	}
	r.feeds.Store(&feeds)
	return r
}

func (r *run) check(ctx context.Context) error {
	feeds := r.feeds.Load()
	if feeds == nil {
		return errStarting
	}
	for _, feed := range *feeds {
		if err := feed.Check(ctx); err != nil {
			return err
		}
	}
	return nil
}

// starting tells a run that has not finished its first list from one that is failing.
func starting(err error) bool {
	return errors.Is(err, errStarting) || errors.Is(err, kinds.ErrNotSynced)
}

// Stop returns once nothing more is written in the run's name.
func (r *run) Stop() {
	r.writing.Lock()
	r.stopped = true
	r.writing.Unlock()
	for _, feed := range *r.feeds.Load() {
		feed.Stop()
	}
	r.fleet.Close()
}

// write calls do with the client for a namespace, unless the run has stopped.
func (r *run) write(namespace string, do func(dynamic.ResourceInterface) error) error {
	r.writing.RLock()
	defer r.writing.RUnlock()
	if r.stopped {
		return errStopped
	}
	err := do(r.client.Objects.Resource(r.kind.Resource).Namespace(namespace))
	r.noteDenial(err)
	return err
}

func (r *run) noteDenial(err error) {
	if apierrors.IsForbidden(err) && !r.denied.Swap(true) {
		r.changed()
	}
}

// failing reports whether observation is broken, as opposed to working or starting.
func (r *run) failing() bool {
	err := r.fleet.Census().Err
	return err != nil && !starting(err)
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
	if r.byLease() {
		// Last, because no precondition can cover it.
		if lease, err = r.get(ctx, leaseKind, r.leaseOf(ref.NamespacedName)); err != nil {
			return false, err
		}
	}
	if !r.upToDate(obj, lease) {
		return false, nil
	}
	v := r.fleet.Verdict(ref)
	return v.Due && v.UID == obj.GetUID(), nil
}
