// Package uninstall stops the operator and takes everything that it wrote off the cluster.
//
// It needs no running operator and keeps no state, so it can be interrupted and repeated. It deletes
// only what the operator made for itself: never a snapshot, a CRD or a resource that a user wrote.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
)

// installName names the operator's Deployment and Lease.
const installName = "holdfast"

// maxRounds bounds the clean-up, which repeats until it finds nothing to change.
const maxRounds = 4

// Options say what to uninstall.
type Options struct {
	// Client must be uncached, and know the built-in kinds and ours.
	Client client.Client
	Kinds  *kinds.Client
	// Namespace is the operator's.
	Namespace string
	// WatchNamespaces is for an operator that was limited to these. Only their pods and budgets are
	// cleaned up, and our own kinds need not be readable.
	WatchNamespaces []string
	// DryRun reports what would change, and writes nothing.
	DryRun bool
	// StopTimeout is how long the operator has to stop.
	StopTimeout time.Duration
	// Report is told of each change.
	Report func(change string)
}

type run struct {
	Options
	changes int
}

// Run uninstalls. If it refuses, or the operator will not stop, the operator is left running. Once
// the clean-up has begun the operator stays stopped, and a failure in one place does not hold up the rest.
func Run(ctx context.Context, options Options) error {
	r := &run{Options: options}
	if err := errors.Join(r.checkNamespace(ctx), r.checkInstances(ctx)); err != nil {
		return err
	}
	restart, err := r.scaleDown(ctx)
	if err != nil {
		return err
	}
	if r.DryRun {
		return r.clean(ctx)
	}
	if err = r.awaitStop(ctx); err == nil {
		err = r.checkInstances(ctx) // The operator may have launched one before it stopped.
	}
	if err != nil {
		return errors.Join(err, restart())
	}
	for range maxRounds {
		before := r.changes
		if err := r.clean(ctx); err != nil {
			return fmt.Errorf("the operator is stopped, but some things are left; mend this and uninstall again:\n%w", err)
		}
		if r.changes == before {
			return nil
		}
	}
	return errors.New("something keeps putting back what is removed: stop any `holdfast run` outside the cluster and any tool that syncs the install, and uninstall again")
}

func (r *run) clean(ctx context.Context) error {
	// The webhook goes first, since until then every eviction and exec waits on an operator that is gone.
	failures := []error{r.removeWebhooks(ctx)}
	for _, namespace := range kinds.OrAll(r.WatchNamespaces) {
		failures = append(failures, r.removeBudgets(ctx, namespace), r.cleanPods(ctx, namespace))
	}
	if len(r.WatchNamespaces) == 0 {
		failures = append(failures, r.cleanSignals(ctx), r.cleanPolicies(ctx), r.cleanMirrors(ctx), r.cleanMachines(ctx))
	}
	return errors.Join(append(failures, r.removeOwnState(ctx))...)
}

// change makes one write, unless this is a dry run, and reports it. An object that has gone needs none.
func (r *run) change(what string, write func() error) error {
	if !r.DryRun {
		if err := write(); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
	r.changes++
	r.Report(what)
	return nil
}
