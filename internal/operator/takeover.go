package operator

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// leaseCheckEvery is twice the time between a leader's renewals. A Lease that two checks find unchanged is taken over
// within another 20 s, which is less than trackerclient keeps an idle connection.
const leaseCheckEvery = 4 * time.Second

// beforeTakeover has a standby call prepare while it waits for the Lease of a silent leader to expire.
func beforeTakeover(mgr manager.Manager, namespace string, prepare func(context.Context)) error {
	version := func(ctx context.Context) string {
		var lease coordinationv1.Lease
		_ = mgr.GetAPIReader().Get(ctx, types.NamespacedName{Namespace: namespace, Name: leaseName}, &lease) // Leader election logs this.
		return lease.ResourceVersion
	}
	return mgr.Add(everyReplica(func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go whenUnchanged(ctx, version, prepare)
		select {
		case <-mgr.Elected():
		case <-ctx.Done():
		}
		return nil
	}))
}

// whenUnchanged calls prepare once for each version that two checks in a row find. An empty version is none.
func whenUnchanged(ctx context.Context, version func(context.Context) string, prepare func(context.Context)) {
	var last, prepared string
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(leaseCheckEvery):
		}
		before := last
		if last = version(ctx); last != "" && last == before && last != prepared {
			prepared = last
			prepare(ctx)
		}
	}
}
