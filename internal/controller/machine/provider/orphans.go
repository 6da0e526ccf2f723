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
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/watchers"
)

// collectAtOnce keeps one reconcile short.
const collectAtOnce = 5

var errNotListed = errors.New("the provider has not been listed")

// Orphan names an instance, which may or may not have a Machine.
type Orphan struct {
	Provider string
	Machine  types.UID
}

type listing = watchers.Observation[[]watchers.Instance]

// orphanTimer reports one version of a Provider's instances to a fleet, in which having no Machine is a
// failing signal. Orphans so get the same grace, outage guard and breaker as anything else that we reap.
type orphanTimer struct {
	name     string
	version  providerpool.Version
	fleet    *watchers.Fleet[Orphan]
	reported map[Orphan]bool
	// polledAt is when we last asked for a listing ahead of the watcher's schedule.
	polledAt time.Time
}

// Stop closes the fleet.
func (t *orphanTimer) Stop() { t.fleet.Close() }

// ensureTimer starts a new timer if the Provider is new or was edited.
func (r *reconciler) ensureTimer(provider *v1alpha1.Provider) *orphanTimer {
	version := providerpool.VersionOf(provider)
	if t := r.timers.Get(provider.Name); t != nil && t.version == version {
		return t
	}
	r.timers.Stop(provider.Name)
	t := &orphanTimer{name: provider.Name, version: version}
	t.fleet = r.Scanner.Watch(t.name, watchers.FleetConfig{
		MaxStale: ptr.Deref(provider.Spec.MaxOrphans, intstr.IntOrString{}),
		Check: func(context.Context) error {
			if r.Instances.Get(t.name).State == watchers.Unknown {
				return errNotListed
			}
			return nil
		},
	})
	r.timers.Add(t.name, t)
	return t
}

// report gives the fleet the instances of a listing.
func (t *orphanTimer) report(seen listing, grace time.Duration) {
	if seen.State == watchers.Unknown {
		t.fleet.Distrust(errNotListed)
		return
	}
	listed := map[Orphan]bool{}
	for _, instance := range seen.Value {
		if !running(instance.State) {
			continue
		}
		key := Orphan{t.name, instance.OwnerUID}
		listed[key] = true
		t.fleet.Report(key, watchers.Heartbeat{
			UID: types.UID(instance.ID), Signals: []watchers.Signal{{Failing: instance.Orphan}}, Marked: instance.Orphan, StaleAfter: grace / 2, Grace: grace / 2,
		})
	}
	for key := range t.reported {
		if !listed[key] {
			t.fleet.Remove(key)
		}
	}
	t.reported = listed
}

func running(state string) bool {
	return state != string(providerapi.StateTerminating) && state != string(providerapi.StateTerminated)
}

// collect deletes the orphans that are due, each after a live read of both the cluster and the provider.
func (r *reconciler) collect(ctx context.Context, provider *v1alpha1.Provider, t *orphanTimer, seen listing) error {
	var due []watchers.Instance
	for _, instance := range seen.Value {
		if len(due) < collectAtOnce && instance.Orphan && running(instance.State) && t.fleet.Verdict(Orphan{t.name, instance.OwnerUID}).Due {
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
	defer r.Instances.PollNow(t.name)

	var failures error
	for _, orphan := range due {
		if slices.ContainsFunc(all, func(m v1alpha1.Machine) bool { return m.UID == orphan.OwnerUID }) {
			continue
		}
		instance, err := conn.Get(ctx, orphan.OwnerUID)
		if err == nil && instance.ID == orphan.ID && running(string(instance.State)) {
			if _, err = conn.Delete(ctx, orphan.OwnerUID); err == nil {
				collected.WithLabelValues(t.name).Inc()
				r.recorder.Record(ctx, provider, orphanCollectedEvent(orphan))
			}
		}
		if err != nil && providerapi.CodeOf(err) != providerapi.CodeNotFound {
			failures = errors.Join(failures, fmt.Errorf("collect instance %s: %w", orphan.ID, err))
		}
	}
	return failures
}
