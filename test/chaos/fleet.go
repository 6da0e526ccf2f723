package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

const firstReplicas = 2

// No agent is silent for staleAfter, even on a starved machine, so no Machine may be reaped.
const machineSet = `
apiVersion: holdfast.dev/v1alpha1
kind: MachineSet
metadata: {name: fleet}
spec:
  replicas: %d
  template:
    spec:
      providerRef: {name: fleet}
      health: {staleAfter: 2m, deletionGracePeriod: 1m}
      terminationGracePeriod: 10s
`

// fleet scales a MachineSet, and now and then loses one of its instances.
type fleet struct {
	*world
	cloud          *cloud
	replicas, lost int
	// Each replica added and each lost instance allows one launch. Each replica removed allows one deletion.
	mayLaunch, mayDelete atomic.Int64
}

func newFleet(w *world) *fleet {
	f := &fleet{world: w, replicas: firstReplicas}
	f.mayLaunch.Store(firstReplicas)
	f.cloud = newCloud(w, "fleet", f.onLaunch, f.onDelete)
	return f
}

func (f *fleet) start(ctx context.Context) error {
	if err := errors.Join(f.cloud.start(ctx), f.apply(ctx, fmt.Sprintf(machineSet, firstReplicas))); err != nil {
		return err
	}
	return await(ctx, "the first Machines", func(ctx context.Context) error { return f.cloud.has(ctx, firstReplicas) })
}

func (f *fleet) onLaunch(uid string) {
	if f.mayLaunch.Add(-1) < 0 {
		f.violate("Machine %s was launched, with no scale-up or loss to account for it", uid)
	}
}

func (f *fleet) onDelete(uid string) {
	f.count(sawScaledDown)
	if f.mayDelete.Add(-1) < 0 {
		f.violate("the live instance of Machine %s was deleted, with no scale-down to account for it", uid)
	}
}

func (f *fleet) churn(ctx, faults context.Context) error {
	var lostAt time.Time
	for r := f.random("machines"); ; {
		// More frequent losses would rightly make the set back off.
		if time.Since(lostAt) > 3*time.Minute && f.lose(ctx) {
			lostAt = time.Now()
		}
		if !pause(faults, around(r, f.pace(6*time.Second))) {
			return nil
		}
		step := 1 + r.IntN(2)
		if f.replicas > firstReplicas {
			step = firstReplicas - f.replicas
		}
		if err := f.scale(ctx, step); err != nil {
			return err
		}
	}
}

func (f *fleet) scale(ctx context.Context, step int) error {
	f.mayLaunch.Add(int64(max(step, 0)))
	f.mayDelete.Add(int64(max(-step, 0)))
	f.replicas += step
	return f.awaitPatch(ctx, object(v1alpha1.GroupVersion.String(), "MachineSet", "fleet"), `{"spec": {"replicas": %d}}`, f.replicas)
}

// lose makes an instance vanish. It picks one whose launch the operator has recorded, because for any
// other the protocol lets the operator ask for the launch again.
func (f *fleet) lose(ctx context.Context) bool {
	var list v1alpha1.MachineList
	if f.api.List(ctx, &list) != nil {
		return false
	}
	f.mayLaunch.Add(1)
	for _, machine := range list.Items {
		if machine.Status.Phase == v1alpha1.PhaseRunning && f.cloud.lose(string(machine.UID)) {
			f.lost++
			return true
		}
	}
	f.mayLaunch.Add(-1)
	return false
}

func (f *fleet) check(ctx context.Context) { f.cloud.check(ctx) }

func (f *fleet) settled(ctx context.Context) error {
	if err := f.cloud.has(ctx, f.replicas); err != nil {
		return err
	}
	// On a slow machine every scale-down may have been undone before a leader saw it.
	if err := f.requireCounted(sawScaledDown); err != nil {
		return errors.Join(err, f.scale(ctx, -1))
	}
	for range f.lost {
		f.count(sawReplaced)
	}
	return nil
}
