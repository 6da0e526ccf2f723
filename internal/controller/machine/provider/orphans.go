package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/watchers"
)

// collectAtOnce keeps one pass short.
const collectAtOnce = 5

var errNotListed = errors.New("the provider has not been listed")

// Orphan names an instance, which may or may not have a Machine.
type Orphan struct {
	Provider string
	Machine  types.UID
}

type listing = watchers.Observation[[]watchers.Instance]

// ledger reports one version of a Provider's instances to a fleet, in which having no Machine is a
// failing signal. Orphans so get the same grace, outage guard and breaker as anything else that we reap.
type ledger struct {
	name       string
	uid        types.UID
	generation int64
	fleet      *watchers.Fleet[Orphan]
	entered    map[Orphan]bool
	askedAt    time.Time
}

func (r *reconciler) ledger(provider *v1alpha1.Provider) *ledger {
	if stored, found := r.ledgers.Load(provider.Name); found {
		if l := stored.(*ledger); l.uid == provider.UID && l.generation == provider.Generation {
			return l
		}
	}
	l := &ledger{name: provider.Name, uid: provider.UID, generation: provider.Generation}
	l.fleet = r.Scanner.Watch(l.name, watchers.FleetConfig{
		MaxStale: ptr.Deref(provider.Spec.MaxOrphans, intstr.IntOrString{}),
		Check: func(context.Context) error {
			if r.Instances.Get(l.name).State == watchers.Unknown {
				return errNotListed
			}
			return nil
		},
	})
	r.ledgers.Store(l.name, l)
	return l
}

// look returns the latest listing, and asks for another if the Provider is new, edited or failing.
func (l *ledger) look(instances *watchers.InstanceWatcher) listing {
	seen := instances.Get(l.name)
	if l.askedAt.IsZero() || (seen.State == watchers.Unknown && time.Since(l.askedAt) >= failingRetry) {
		l.askedAt = time.Now()
		instances.PollNow(l.name)
	}
	return seen
}

func (l *ledger) enter(seen listing, grace time.Duration) {
	if seen.State == watchers.Unknown {
		l.fleet.Distrust(errNotListed)
		return
	}
	now := map[Orphan]bool{}
	for _, instance := range seen.Value {
		if !running(instance.State) {
			continue
		}
		key := Orphan{l.name, instance.OwnerUID}
		now[key] = true
		l.fleet.Report(key, watchers.Heartbeat{
			UID: types.UID(instance.ID), Signals: []watchers.Signal{{Failing: instance.Orphan}}, Marked: instance.Orphan, StaleAfter: grace / 2, Grace: grace / 2,
		})
	}
	for key := range l.entered {
		if !now[key] {
			l.fleet.Remove(key)
		}
	}
	l.entered = now
}

func running(state string) bool {
	return state != string(providerapi.StateTerminating) && state != string(providerapi.StateTerminated)
}

// collect deletes the orphans that are due, each after a live look at both the cluster and the provider.
func (r *reconciler) collect(ctx context.Context, provider *v1alpha1.Provider, l *ledger, seen listing) error {
	var due []watchers.Instance
	for _, instance := range seen.Value {
		if len(due) < collectAtOnce && instance.Orphan && running(instance.State) && l.fleet.Verdict(Orphan{l.name, instance.OwnerUID}).Due {
			due = append(due, instance)
		}
	}
	if len(due) == 0 || seen.State == watchers.Unknown {
		return nil
	}
	// By UID among all Machines, since an instance's record of its Machine's name may be wrong.
	all, err := machine.List(ctx, r.live)
	if err != nil {
		return fmt.Errorf("list the Machines: %w", err)
	}
	conn, err := r.Pool.Open(ctx, provider)
	if err != nil {
		return err
	}
	defer r.Instances.PollNow(l.name)

	var failures error
	for _, orphan := range due {
		if slices.ContainsFunc(all, func(m v1alpha1.Machine) bool { return m.UID == orphan.OwnerUID }) {
			continue
		}
		instance, err := conn.Get(ctx, orphan.OwnerUID)
		if err == nil && instance.ID == orphan.ID && running(string(instance.State)) {
			if _, err = conn.Delete(ctx, orphan.OwnerUID); err == nil {
				collected.WithLabelValues(l.name).Inc()
				r.board.Post(ctx, provider, events.Notice{Warning: true, Reason: "OrphanCollected", Message: fmt.Sprintf("Deleted instance %s, whose Machine %s is gone", orphan.ID, orphan.Owner)})
			}
		}
		if err != nil && providerapi.CodeOf(err) != providerapi.CodeNotFound {
			failures = errors.Join(failures, fmt.Errorf("collect instance %s: %w", orphan.ID, err))
		}
	}
	return failures
}
