package provider

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/watchers"
)

// lastListing is how long a deleted Provider gets to show that its instances have gone. It is short
// because the provider is often removed along with it.
const lastListing = 30 * time.Second

// needs is what may depend on a Provider.
type needs struct {
	// users names its Machines.
	users []string
	// instances and orphans are as of the last listing that worked.
	instances, orphans int32
	// unlisted is set if there has been no listing since, and unlistedFor is how long they have failed.
	unlisted    bool
	unlistedFor time.Duration
}

// required decides the condition Required, which keeps a deleted Provider while it is True.
func required(provider *v1alpha1.Provider, n needs) status.State {
	deleted := provider.DeletionTimestamp != nil
	switch {
	case len(n.users) > 0:
		return status.State{True: true, Reason: machine.ReasonInUse, Message: "It cannot be deleted while Machines use it, such as " + n.users[0]}
	case deleted && n.orphans > 0:
		return status.State{True: true, Reason: machine.ReasonHasOrphans, Message: "It stays until its instances that have no Machine are collected, " +
			"for which Ready must be True and BreakerOpen False. To abandon them, remove the finalizer " + providerpool.Finalizer}
	case deleted && n.instances > 0 && n.unlisted && n.unlistedFor < lastListing:
		return status.State{True: true, Reason: machine.ReasonNotListed, Message: fmt.Sprintf(
			"It had instances when it was last listed. It stays until a listing shows no orphan, or listings have failed for %s", lastListing)}
	}
	return status.State{Reason: machine.ReasonUnused, Message: "No Machine uses the Provider"}
}

func (r *reconciler) needs(ctx context.Context, provider *v1alpha1.Provider, seen listing, now time.Time) (needs, error) {
	n := needs{unlisted: seen.State == watchers.Unknown}
	if n.unlisted && !seen.Since.IsZero() {
		n.unlistedFor = now.Sub(seen.Since)
	}
	if seen.Last == watchers.Unknown {
		n.instances, n.orphans = provider.Status.Instances, provider.Status.Orphans
	}
	owners := map[types.UID]bool{}
	for _, instance := range seen.Value {
		if running(instance.State) {
			owners[instance.OwnerUID] = true
			if n.instances++; instance.Orphan {
				n.orphans++
			}
		}
	}
	var err error
	n.users, err = r.users(ctx, provider, owners)
	return n, err
}

// users says that there are none only after counting all Machines at the API server. owners has the
// Machines whose instance is listed.
func (r *reconciler) users(ctx context.Context, provider *v1alpha1.Provider, owners map[types.UID]bool) ([]string, error) {
	all, err := machine.List(ctx, r.client, client.MatchingFields{machine.ByProvider: provider.Name})
	names := usersIn(all, provider, owners)
	settled := meta.IsStatusConditionFalse(provider.Status.Conditions, v1alpha1.ConditionRequired) && provider.DeletionTimestamp == nil
	if err != nil || len(names) > 0 || settled {
		return names, err
	}
	if all, err = machine.List(ctx, r.live); err != nil {
		return nil, fmt.Errorf("count the Machines: %w", err)
	}
	return usersIn(all, provider, owners), nil
}

// usersIn leaves out a Machine that merely names a provider that is closed to it, or any tenant could
// make a Provider undeletable.
func usersIn(all []v1alpha1.Machine, provider *v1alpha1.Provider, owners map[types.UID]bool) (names []string) {
	for i := range all {
		m := &all[i]
		if m.ProviderName() == provider.Name && (provider.Allows(m.Namespace) || m.Status.InstanceID != "" || owners[m.UID]) {
			names = append(names, client.ObjectKeyFromObject(m).String())
		}
	}
	slices.Sort(names)
	return names
}
